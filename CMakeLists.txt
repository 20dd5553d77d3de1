cmake_minimum_required(VERSION 3.18...4.0)
project(knockdag LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(KNOCKDAG_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_include_directories(_core PRIVATE cpp)
target_link_libraries(_core PRIVATE Threads::Threads)

if(NOT MSVC)
  # Without contraction a sum rounds the same way in every vector width, and so on every machine.
  target_compile_options(_core PRIVATE -Wall -Wextra -ffp-contract=off -fno-math-errno)
  # GCC will not vectorise a loop with a choice in it if it must preserve floating-point traps.
  set_source_files_properties(cpp/mechanisms/network.cpp cpp/screen/moments.cpp cpp/search/local_score.cpp cpp/posterior/means_model.cpp cpp/effects/fold_change.cpp cpp/effects/noise.cpp cpp/effects/residuals.cpp cpp/effects/survey.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
endif()
if(KNOCKDAG_SANITIZE)
  target_compile_options(_core PRIVATE -fsanitize=${KNOCKDAG_SANITIZE} -fno-sanitize-recover=all
                         -D_GLIBCXX_ASSERTIONS -O0 -g1)
  # Most of this build is pybind11, so the bindings are compiled as one file, and not optimised.
  list(FILTER sources EXCLUDE REGEX "/cpp/bindings/")
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -O1)
  set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_link_options(_core PRIVATE -fsanitize=${KNOCKDAG_SANITIZE})
endif()

install(TARGETS _core DESTINATION knockdag)
