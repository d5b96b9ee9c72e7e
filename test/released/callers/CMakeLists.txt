# Builds caller.c and its models through the released CMake package.
cmake_minimum_required(VERSION 3.20)
project(caller C)
find_package(rnnc 0.1 REQUIRED)

add_executable(caller caller.c)
rnnc_add_model(caller MODEL ../sources/crnn.onnx OPTIONS --threads 1)
rnnc_add_model(caller MODEL ../sources/tagger.rnn NAME stream
  WEIGHTS ../sources/tagger.safetensors OPTIONS --threads 2 --schedule wavefront --stream)
install(FILES ${crnn_LIBRARY} ${stream_LIBRARY} DESTINATION lib)
