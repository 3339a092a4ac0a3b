# A project of its own: cmake -S samples/embedding -B out -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.20)
project(diffusion LANGUAGES C)

option(WITH_FORTRAN "Build the Fortran application too" OFF)
if(WITH_FORTRAN)
  enable_language(Fortran)
endif()
find_package(MPI REQUIRED)
find_package(Stag REQUIRED)

stag_add_program(solver solver.tsl)

add_executable(diffusion diffusion.c)
target_link_libraries(diffusion PRIVATE solver MPI::MPI_C m)

if(WITH_FORTRAN)
  add_executable(diffusion_fortran diffusion.f90 ${Stag_FORTRAN_SOURCE})
  target_link_libraries(diffusion_fortran PRIVATE solver MPI::MPI_Fortran)
endif()
