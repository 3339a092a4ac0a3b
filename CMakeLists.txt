cmake_minimum_required(VERSION 3.20)
project(stagc VERSION 0.1.0 LANGUAGES C)

option(STAG_MPI "Link programs with MPI" ON)
option(STAG_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2") # Assertions stay on.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra $<$<BOOL:${STAG_WERROR}>:-Werror>)
include_directories(${PROJECT_SOURCE_DIR})

find_package(PkgConfig REQUIRED)
find_package(OpenMP REQUIRED)
find_package(Threads REQUIRED)

# The static library stag_NAME, from every C file in this folder and below, and any others given.
function(stag_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  add_library(stag_${name} STATIC ${sources} ${ARGN})
  set_target_properties(stag_${name} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endfunction()

enable_testing()
foreach(folder support io ir/loop ir/task frontend passes/loop passes/order passes/schedule codegen runtime
               driver tests packaging)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
