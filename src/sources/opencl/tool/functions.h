// The entries of an ICD loader's dispatch table, in its order.
//
// X(name, handler) or, for a command, X(name, enqueue, roles, the name of its work). Each letter of
// `roles` says what an argument is, and - that it does not matter.
//   q  the queue     b  whether it blocks     E      where the error goes
//   z  bytes         r  a region              i      the image that the region is of
//   k  the kernel    K  a function            d g l  dimensions, global and local sizes
//   n  the length of the wait list, which the list and the event follow
#pragma once

// clang-format off
#define OPENCL_FUNCTIONS(X) \
    X(GetPlatformIDs, pass) X(GetPlatformInfo, pass) X(GetDeviceIDs, pass) X(GetDeviceInfo, pass) \
    X(CreateContext, pass) X(CreateContextFromType, pass) X(RetainContext, pass) X(ReleaseContext, pass) \
    X(GetContextInfo, pass) X(CreateCommandQueue, create_queue) X(RetainCommandQueue, retain_queue) \
    X(ReleaseCommandQueue, release_queue) X(GetCommandQueueInfo, describe_queue) X(SetCommandQueueProperty, pass) \
    X(CreateBuffer, create_memory) X(CreateImage2D, create_memory) X(CreateImage3D, create_memory) \
    X(RetainMemObject, retain_memory) X(ReleaseMemObject, release_memory) X(GetSupportedImageFormats, pass) \
    X(GetMemObjectInfo, pass) X(GetImageInfo, pass) X(CreateSampler, pass) X(RetainSampler, pass) \
    X(ReleaseSampler, pass) X(GetSamplerInfo, pass) X(CreateProgramWithSource, pass) X(CreateProgramWithBinary, pass) \
    X(RetainProgram, pass) X(ReleaseProgram, pass) X(BuildProgram, pass) X(UnloadCompiler, pass) \
    X(GetProgramInfo, pass) X(GetProgramBuildInfo, pass) X(CreateKernel, pass) X(CreateKernelsInProgram, pass) \
    X(RetainKernel, pass) X(ReleaseKernel, pass) X(SetKernelArg, pass) X(GetKernelInfo, pass) \
    X(GetKernelWorkGroupInfo, pass) X(WaitForEvents, wait_for_events) X(GetEventInfo, describe_event) \
    X(RetainEvent, pass) X(ReleaseEvent, pass) X(GetEventProfilingInfo, time_event) X(Flush, pass) X(Finish, finish) \
    X(EnqueueReadBuffer, enqueue, "q-b-z-n", "device to host") \
    X(EnqueueWriteBuffer, enqueue, "q-b-z-n", "host to device") \
    X(EnqueueCopyBuffer, enqueue, "q----zn", "device to device") \
    X(EnqueueReadImage, enqueue, "qib-r---n", "device to host") \
    X(EnqueueWriteImage, enqueue, "qib-r---n", "host to device") \
    X(EnqueueCopyImage, enqueue, "qi---rn", "device to device") \
    X(EnqueueCopyImageToBuffer, enqueue, "qi--r-n", "device to device") \
    X(EnqueueCopyBufferToImage, enqueue, "q-i--rn", "device to device") \
    X(EnqueueMapBuffer, enqueue, "q-b--zn--E", "map") X(EnqueueMapImage, enqueue, "qib--r--n--E", "map") \
    X(EnqueueUnmapMemObject, enqueue, "q--n", "unmap") X(EnqueueNDRangeKernel, enqueue, "qkd-gln", NULL) \
    X(EnqueueTask, enqueue, "qkn", NULL) X(EnqueueNativeKernel, enqueue, "qK-----n", "native kernel") \
    X(EnqueueMarker, mark) X(EnqueueWaitForEvents, pass) X(EnqueueBarrier, pass) X(GetExtensionFunctionAddress, pass) \
    X(CreateFromGLBuffer, pass) X(CreateFromGLTexture2D, pass) X(CreateFromGLTexture3D, pass) \
    X(CreateFromGLRenderbuffer, pass) X(GetGLObjectInfo, pass) X(GetGLTextureInfo, pass) \
    X(EnqueueAcquireGLObjects, pass) X(EnqueueReleaseGLObjects, pass) X(GetGLContextInfoKHR, pass) \
    X(GetDeviceIDsFromD3D10KHR, pass) X(CreateFromD3D10BufferKHR, pass) X(CreateFromD3D10Texture2DKHR, pass) \
    X(CreateFromD3D10Texture3DKHR, pass) X(EnqueueAcquireD3D10ObjectsKHR, pass) \
    X(EnqueueReleaseD3D10ObjectsKHR, pass) X(SetEventCallback, pass) X(CreateSubBuffer, pass) \
    X(SetMemObjectDestructorCallback, pass) X(CreateUserEvent, create_event) X(SetUserEventStatus, pass) \
    X(EnqueueReadBufferRect, enqueue, "q-b--r-----n", "device to host") \
    X(EnqueueWriteBufferRect, enqueue, "q-b--r-----n", "host to device") \
    X(EnqueueCopyBufferRect, enqueue, "q----r----n", "device to device") X(CreateSubDevicesEXT, pass) \
    X(RetainDeviceEXT, pass) X(ReleaseDeviceEXT, pass) X(CreateEventFromGLsyncKHR, pass) X(CreateSubDevices, pass) \
    X(RetainDevice, pass) X(ReleaseDevice, pass) X(CreateImage, create_memory) \
    X(CreateProgramWithBuiltInKernels, pass) X(CompileProgram, pass) X(LinkProgram, pass) \
    X(UnloadPlatformCompiler, pass) X(GetKernelArgInfo, pass) X(EnqueueFillBuffer, enqueue, "q----zn", "fill") \
    X(EnqueueFillImage, enqueue, "qi--rn", "fill") X(EnqueueMigrateMemObjects, enqueue, "q---n", "migrate") \
    X(EnqueueMarkerWithWaitList, mark_after) X(EnqueueBarrierWithWaitList, mark_after) \
    X(GetExtensionFunctionAddressForPlatform, pass) X(CreateFromGLTexture, pass) X(GetDeviceIDsFromD3D11KHR, pass) \
    X(CreateFromD3D11BufferKHR, pass) X(CreateFromD3D11Texture2DKHR, pass) X(CreateFromD3D11Texture3DKHR, pass) \
    X(CreateFromDX9MediaSurfaceKHR, pass) X(EnqueueAcquireD3D11ObjectsKHR, pass) \
    X(EnqueueReleaseD3D11ObjectsKHR, pass) X(GetDeviceIDsFromDX9MediaAdapterKHR, pass) \
    X(EnqueueAcquireDX9MediaSurfacesKHR, pass) X(EnqueueReleaseDX9MediaSurfacesKHR, pass) \
    X(CreateFromEGLImageKHR, pass) X(EnqueueAcquireEGLObjectsKHR, pass) X(EnqueueReleaseEGLObjectsKHR, pass) \
    X(CreateEventFromEGLSyncKHR, pass) X(CreateCommandQueueWithProperties, create_queue_with) \
    X(CreatePipe, create_memory) X(GetPipeInfo, pass) X(SVMAlloc, allocate_shared) X(SVMFree, free_shared) \
    X(EnqueueSVMFree, free_shared_later) X(EnqueueSVMMemcpy, enqueue, "qb--zn", "shared memory copy") \
    X(EnqueueSVMMemFill, enqueue, "q---zn", "fill") X(EnqueueSVMMap, enqueue, "qb--zn", "map") \
    X(EnqueueSVMUnmap, enqueue, "q-n", "unmap") X(CreateSamplerWithProperties, pass) X(SetKernelArgSVMPointer, pass) \
    X(SetKernelExecInfo, pass) X(GetKernelSubGroupInfoKHR, pass) X(CloneKernel, pass) X(CreateProgramWithIL, pass) \
    X(EnqueueSVMMigrateMem, enqueue, "q----n", "migrate") X(GetDeviceAndHostTimer, pass) X(GetHostTimer, pass) \
    X(GetKernelSubGroupInfo, pass) X(SetDefaultDeviceCommandQueue, pass) X(SetProgramReleaseCallback, pass) \
    X(SetProgramSpecializationConstant, pass) X(CreateBufferWithProperties, create_memory) \
    X(CreateImageWithProperties, create_memory) X(SetContextDestructorCallback, pass)
// clang-format on
