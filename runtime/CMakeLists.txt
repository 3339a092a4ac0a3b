stag_library(runtime)
target_link_libraries(stag_runtime PUBLIC stag_order stag_schedule stag_io OpenMP::OpenMP_C Threads::Threads)

pkg_check_modules(MACHINE REQUIRED IMPORTED_TARGET jansson hwloc)
target_link_libraries(stag_runtime PUBLIC PkgConfig::MACHINE)

if(STAG_MPI)
  find_package(MPI REQUIRED COMPONENTS C)
  target_link_libraries(stag_runtime PUBLIC MPI::MPI_C)
  target_compile_definitions(stag_runtime PRIVATE STAG_LAUNCHER="${MPIEXEC_EXECUTABLE}"
                                                  STAG_LAUNCHER_RANKS="${MPIEXEC_NUMPROC_FLAG}")
  set(unused_transport execute/transport_none.c)
else()
  target_compile_definitions(stag_runtime PRIVATE STAG_LAUNCHER="" STAG_LAUNCHER_RANKS="")
  set(unused_transport execute/transport_mpi.c execute/vigil_mpi.c)
endif()
set_source_files_properties(${unused_transport} PROPERTIES HEADER_FILE_ONLY ON)
set_source_files_properties(checkpoint/identity.c PROPERTIES COMPILE_DEFINITIONS STAG_RELEASE="${PROJECT_VERSION}")
