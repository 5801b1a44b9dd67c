# kymo::user has the headers; there is nothing to link. kymo::kymo is the program.
get_filename_component(_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET kymo::user)
    add_library(kymo::user INTERFACE IMPORTED)
    set_target_properties(kymo::user PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_root}/include")
    add_executable(kymo::kymo IMPORTED)
    set_target_properties(kymo::kymo PROPERTIES IMPORTED_LOCATION "${_root}/bin/kymo")
endif()
set(kymo_FORTRAN_SOURCE "${_root}/include/kymo/kymo.f90")
