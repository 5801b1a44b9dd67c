# Probes save no vector register. PREFETCHW takes the next lines of a block for writing.
set(ARCH_AGENT_FLAGS -mgeneral-regs-only -mprfchw)
# Without vector registers gcc clears and copies small structures by REP, which takes 10 ns to start.
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    list(APPEND ARCH_AGENT_FLAGS -mmemset-strategy=unrolled_loop:256:noalign,rep_8byte:-1:noalign
         -mmemcpy-strategy=unrolled_loop:256:noalign,rep_8byte:-1:noalign)
endif()

find_library(ZYDIS Zydis)
if(NOT ZYDIS)
    message(FATAL_ERROR "Zydis is needed; scripts/build installs it")
endif()
set(ARCH_LIBRARIES ${ZYDIS})
set(ARCH_HEADERS Zydis/Zydis.h Zycore/Defines.h)
