# Probes save no vector register. PREFETCHW takes the next lines of a block for writing.
set(ARCH_AGENT_FLAGS -mgeneral-regs-only -mprfchw)

find_library(ZYDIS Zydis)
if(NOT ZYDIS)
    message(FATAL_ERROR "Zydis is needed; scripts/build installs it")
endif()
set(ARCH_LIBRARIES ${ZYDIS})
set(ARCH_HEADERS Zydis/Zydis.h Zycore/Defines.h)
