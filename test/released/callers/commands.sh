#!/usr/bin/env bash
# Uses the released commands, flags and pass names. Run it in a folder that has
# sources/ and inputs/. It writes ir/, libraries/ and outputs/ there.
set -euo pipefail
mkdir -p ir libraries outputs

tagger=(sources/tagger.rnn --weights sources/tagger.safetensors)
wavefront=(--threads 2 --schedule wavefront)
cpu=()
[[ $(uname -m) != x86_64 ]] || cpu=(--cpu x86-64-v2)

for form in rnn sched; do
  rnnc compile "${tagger[@]}" "${cpu[@]}" "${wavefront[@]}" --emit $form -o ir/tagger.$form.mlir
  rnnc compile sources/crnn.onnx "${cpu[@]}" --threads 2 --emit $form -o ir/crnn.$form.mlir
done
rnnc compile sources/crnn.onnx "${cpu[@]}" --threads 1 -o libraries/libcrnn.so
rnnc compile "${tagger[@]}" "${cpu[@]}" "${wavefront[@]}" --stream -o libraries/libstream.so
rnnc compile sources/tagger.rnn "${cpu[@]}" --threads 1 --train --freeze d -o libraries/libtrain.so

rnnc run libraries/libcrnn.so --input audio=inputs/audio.npy -o outputs/crnn
rnnc run libraries/libstream.so --threads 2 -o outputs/tagger \
  --input x=inputs/x.npy --input h0=inputs/h0.npy --input len=inputs/len.npy

rnnc compile sources/tagger.rnn --seed 1 --emit weights -o outputs/tagger.safetensors
rnnc compile "${tagger[@]}" --precision f16 --openmp gnu --threads 2 \
  --target aarch64-linux-gnu --cpu neoverse-n1 --emit loops -o outputs/tagger.loops.mlir
rnnc check sources/crnn.onnx --shape audio=1x2x5 --gemm native --threads 1
rnnc explain "${tagger[@]}" "${wavefront[@]}" --size T=20 -o outputs/schedule.svg

rnnc-opt ir/tagger.rnn.mlir --rnnc-plan --rnnc-schedule="schedule=wavefront threads=2" \
  --rnnc-loops --rnnc-llvm -o outputs/stages.mlir
rnnc-opt ir/tagger.rnn.mlir --rnn-stream --cse --rnn-fuse-systems --rnn-simplify-cells \
  --rnn-split-cells --rnn-extract-plan --sched-dependences --sched-slices \
  --sched-schedule="kind=wavefront threads=2 chunk=4 macs-per-cycle=16 weight-bytes=4" \
  --sched-storage --sched-verify --sched-generate-loops --rnn-fuse-ops --rnn-build-entry \
  --rnn-lower-systems="vector-lanes=4 vector-registers=16 threads=2 widened-lanes=4" \
  --eliminate-empty-tensors --one-shot-bufferize --canonicalize --cse --canonicalize \
  --rnn-plan-arena --rnn-outline-ops --rnn-open-team --convert-linalg-to-loops \
  --rnn-approximate-math -o outputs/passes.mlir
rnnc-opt ir/tagger.rnn.mlir --rnnc-train -o outputs/trained.mlir
rnnc-opt ir/tagger.rnn.mlir --rnn-simplify-cells --rnn-differentiate=freeze=h0 -o outputs/frozen.mlir
