cmake_minimum_required(VERSION 3.20)
project(amplifier CXX)

find_package(rnnc 0.1 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(sndfile REQUIRED IMPORTED_TARGET sndfile)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(cpus x86-64-v2,x86-64-v3,x86-64-v4)
else()
  set(cpus generic)
endif()

add_executable(amplify main.cpp Capture.cpp)
target_compile_features(amplify PRIVATE cxx_std_17)
target_link_libraries(amplify PRIVATE nlohmann_json::nlohmann_json PkgConfig::sndfile)
rnnc_add_model(amplify MODEL amplifier.rnn STATIC OPTIONS --stream --runtime-weights --cpu ${cpus})
