! kymo's user API for Fortran. Compile this file with the program and `use kymo`.
! Without kymo the calls do nothing. Before glibc 2.34, link with -ldl.
module kymo
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: kymo_annotation, kymo_int, kymo_double, kymo_bool, kymo_string, kymo_present
  public :: kymo_region_begin, kymo_region_end, kymo_instant, kymo_counter, kymo_progress
  public :: kymo_start, kymo_stop, kymo_thread_start, kymo_thread_stop

  ! The numbers of enum kymo_type in user.h.
  integer(c_int), parameter :: type_int = 0, type_double = 2, type_bool = 4, type_string = 5

  type :: kymo_annotation
    private
    character(len=64, kind=c_char) :: name
    character(len=256, kind=c_char) :: text = c_null_char
    integer(c_int) :: type
    integer(c_int64_t) :: bits = 0
  end type

  type, bind(c) :: c_annotation
    type(c_ptr) :: name
    integer(c_int) :: type
    integer(c_int64_t) :: bits
  end type

  type, bind(c) :: c_api
    integer(c_size_t) :: size
    type(c_funptr) :: begin, end, instant, counter, progress, link, set_recording
  end type

  interface kymo_int
    module procedure int32_annotation, int64_annotation
  end interface

  interface
    function dlsym(handle, name) bind(c)
      import
      type(c_ptr), value :: handle
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr) :: dlsym
    end function
  end interface

  abstract interface
    subroutine annotated_call(name, annotations, count) bind(c)
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_annotation), intent(in) :: annotations(*)
      integer(c_size_t), value :: count
    end subroutine
    subroutine counter_call(name, value) bind(c)
      import
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), intent(in) :: value
    end subroutine
    subroutine progress_call(name) bind(c)
      import
      character(kind=c_char), intent(in) :: name(*)
    end subroutine
    subroutine switch_call(on, whole_process) bind(c)
      import
      integer(c_int), value :: on, whole_process
    end subroutine
  end interface

  ! Threads that race to look it up all store the same values.
  type(c_api), pointer, volatile :: api => null()
  logical, volatile :: looked_up = .false.

contains

  logical function kymo_present()
    type(c_ptr) :: address
    type(c_api), pointer :: found
    if (.not. looked_up) then
      address = dlsym(c_null_ptr, 'kymo_api' // c_null_char)
      if (c_associated(address)) then
        call c_f_pointer(address, found)
        api => found
      end if
      looked_up = .true.
    end if
    kymo_present = associated(api)
  end function

  pure function terminated(text, room)
    character(*), intent(in) :: text
    integer, intent(in) :: room
    character(len=room, kind=c_char) :: terminated
    terminated = text(1:min(len_trim(text), room - 1)) // c_null_char
  end function

  pure type(kymo_annotation) function int64_annotation(name, value) result(annotation)
    character(*), intent(in) :: name
    integer(c_int64_t), intent(in) :: value
    annotation%name = terminated(name, len(annotation%name))
    annotation%type = type_int
    annotation%bits = value
  end function

  pure type(kymo_annotation) function int32_annotation(name, value) result(annotation)
    character(*), intent(in) :: name
    integer(c_int32_t), intent(in) :: value
    annotation = int64_annotation(name, int(value, c_int64_t))
  end function

  pure type(kymo_annotation) function kymo_double(name, value) result(annotation)
    character(*), intent(in) :: name
    real(c_double), intent(in) :: value
    annotation = int64_annotation(name, transfer(value, 0_c_int64_t))
    annotation%type = type_double
  end function

  pure type(kymo_annotation) function kymo_bool(name, value) result(annotation)
    character(*), intent(in) :: name
    logical, intent(in) :: value
    annotation = int32_annotation(name, merge(1, 0, value))
    annotation%type = type_bool
  end function

  pure type(kymo_annotation) function kymo_string(name, value) result(annotation)
    character(*), intent(in) :: name, value
    annotation = int32_annotation(name, 0)
    annotation%type = type_string
    annotation%text = terminated(value, len(annotation%text))
  end function

  recursive subroutine call_annotated(address, name, annotations)
    type(c_funptr), value :: address
    character(*), intent(in) :: name
    type(kymo_annotation), intent(in), optional, target :: annotations(:)
    procedure(annotated_call), pointer :: routine
    type(c_annotation) :: converted(32)
    integer :: i, count
    count = 0
    if (present(annotations)) count = min(size(annotations), size(converted))
    do i = 1, count
      converted(i) = c_annotation(c_loc(annotations(i)%name), annotations(i)%type, annotations(i)%bits)
      if (annotations(i)%type == type_string) &
        converted(i)%bits = transfer(c_loc(annotations(i)%text), 0_c_int64_t)
    end do
    call c_f_procpointer(address, routine)
    call routine(trim(name) // c_null_char, converted, int(count, c_size_t))
  end subroutine

  subroutine kymo_region_begin(name, annotations)
    character(*), intent(in) :: name
    type(kymo_annotation), intent(in), optional :: annotations(:)
    if (kymo_present()) call call_annotated(api%begin, name, annotations)
  end subroutine

  subroutine kymo_region_end(name, annotations)
    character(*), intent(in) :: name
    type(kymo_annotation), intent(in), optional :: annotations(:)
    if (kymo_present()) call call_annotated(api%end, name, annotations)
  end subroutine

  subroutine kymo_instant(name, annotations)
    character(*), intent(in) :: name
    type(kymo_annotation), intent(in), optional :: annotations(:)
    if (kymo_present()) call call_annotated(api%instant, name, annotations)
  end subroutine

  subroutine kymo_counter(name, value)
    character(*), intent(in) :: name
    real(c_double), intent(in) :: value
    procedure(counter_call), pointer :: routine
    if (.not. kymo_present()) return
    call c_f_procpointer(api%counter, routine)
    call routine(trim(name) // c_null_char, value)
  end subroutine

  subroutine kymo_progress(name)
    character(*), intent(in) :: name
    procedure(progress_call), pointer :: routine
    if (.not. kymo_present()) return
    call c_f_procpointer(api%progress, routine)
    call routine(trim(name) // c_null_char)
  end subroutine

  subroutine set_recording(on, whole_process)
    integer, intent(in) :: on, whole_process
    procedure(switch_call), pointer :: routine
    if (.not. kymo_present()) return
    call c_f_procpointer(api%set_recording, routine)
    call routine(int(on, c_int), int(whole_process, c_int))
  end subroutine

  subroutine kymo_start()
    call set_recording(1, 1)
  end subroutine

  subroutine kymo_stop()
    call set_recording(0, 1)
  end subroutine

  subroutine kymo_thread_start()
    call set_recording(1, 0)
  end subroutine

  subroutine kymo_thread_stop()
    call set_recording(0, 0)
  end subroutine
end module
