cmake_minimum_required(VERSION 3.18...4.0)
project(rlhf_kernels VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES CXX)

option(RK_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(RK_QUICK "With RK_SANITIZE: only this CPU's widest vectors, and UBSan's cheaper checks" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenMP COMPONENTS CXX)

include_directories(cpp)
# Never -ffast-math: it breaks exp and the NaN checks, and flushes denormals in the whole process.
add_compile_options(-Wall -Wextra -Wno-psabi -fno-strict-aliasing)
if(RK_SANITIZE)
  add_compile_definitions(RK_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
  if(RK_QUICK)
    # These take two thirds of the time to compile. tests/cpp has them.
    add_compile_options(-fno-sanitize=null,alignment,pointer-overflow,object-size,vptr
                        --param=asan-instrumentation-with-call-threshold=0)
  endif()
endif()

file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${bindings}
  cpp/core/runtime/contention.cpp cpp/core/runtime/dispatch.cpp cpp/core/runtime/pool.cpp
  cpp/core/runtime/threads.cpp cpp/core/tiles/stored_mask.cpp
  cpp/kernels/adaptive_kl.cpp cpp/kernels/balance.cpp cpp/kernels/bins.cpp cpp/kernels/groups.cpp
  cpp/kernels/padding.cpp cpp/kernels/plan.cpp cpp/kernels/turns.cpp)
# No fused multiply-adds here: adaptive KL shaping rounds as Python does, and a plan as on any machine.
target_compile_options(_core PRIVATE -ffp-contract=off)
target_compile_definitions(_core PRIVATE RK_VERSION="${PROJECT_VERSION}")
if(RK_SANITIZE AND RK_QUICK)
  target_compile_options(_core PRIVATE -O0)
endif()
target_link_libraries(_core PRIVATE Threads::Threads)
# Most of a binding's compile time is pybind11's headers.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 6)

function(add_instruction_set name)
  add_library(kernels_${name} OBJECT cpp/kernels/table.cpp)
  target_compile_definitions(kernels_${name} PRIVATE RK_TABLE=table_${name})
  target_compile_options(kernels_${name} PRIVATE -ffp-contract=fast -fno-math-errno -fno-trapping-math ${ARGN})
  if(RK_SANITIZE)
    # Guarding the scope of every vector temporary takes minutes to compile. tests/cpp checks it.
    target_compile_options(kernels_${name} PRIVATE -fno-sanitize-address-use-after-scope)
  else()
    target_compile_options(kernels_${name} PRIVATE -O3)
    # This pass takes a twentieth of the time, and changes nothing in the kernels.
    target_compile_options(kernels_${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-optimize-strlen>)
  endif()
  target_link_libraries(_core PRIVATE kernels_${name})
endfunction()

# The compiler knows the target even where CMAKE_SYSTEM_PROCESSOR names the host.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" RK_X86_64)
check_cxx_symbol_exists(__aarch64__ "" RK_AARCH64)
if(RK_X86_64 AND RK_SANITIZE AND RK_QUICK)
  add_compile_definitions(RK_ONE_TABLE)
  add_instruction_set(baseline -march=native)
elseif(RK_X86_64)
  # Lowest first: of a function that the sanitised build shares, the linker keeps the first copy.
  add_instruction_set(baseline)
  add_instruction_set(avx2 -mavx2 -mfma -mf16c)
  add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
elseif(RK_AARCH64)
  add_instruction_set(neon)
else()
  add_instruction_set(baseline)
endif()

if(OpenMP_CXX_FOUND)
  target_link_libraries(_core PRIVATE OpenMP::OpenMP_CXX)
else()
  message(WARNING "OpenMP was not found: rlhf-kernels will run on ONE THREAD. "
                  "Install your compiler's OpenMP library (libomp for Clang) and build again.")
endif()

install(TARGETS _core DESTINATION rlhf_kernels)
