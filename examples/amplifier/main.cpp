// Plays a WAV file through an amplifier's capture, a block at a time, as an
// audio plug-in would. docs/tasks/build-a-plug-in.md has the commands that
// build it.

#include "Capture.h"
#include "amplifier.h"

#include <iostream>
#include <sndfile.hh>

namespace {
class Amplifier {
public:
  static constexpr int64_t largestBlock = 256;

  Amplifier() {
    check(amplifier_create(&context, /*threads=*/1, largestBlock, /*rows=*/1));
  }
  Amplifier(const Amplifier &) = delete;
  ~Amplifier() { amplifier_destroy(context); }

  /// This allocates, so it does not belong on the audio thread.
  void load(const Capture &capture) {
    auto of = [](const Capture::Floats &floats) {
      return amplifier_floats{floats.data(), int64_t(floats.size())};
    };
    amplifier_weights weights = {};
    weights.w_W = of(capture.input);
    weights.w_U = of(capture.recurrent);
    weights.w_b = of(capture.bias);
    weights.w_h0 = of(capture.firstHidden);
    weights.w_c0 = of(capture.firstCell);
    weights.w_head = of(capture.head);
    weights.w_offset = of(capture.offset);
    weights.w_dry = of(capture.dry);
    check(amplifier_set_weights(context, &weights));
    amplifier_reset(context);
  }

  /// No allocation, lock, system call or page fault.
  void process(const float *in, float *out, int64_t count) {
    check(amplifier_run(context, count, /*rows=*/1, in, out));
  }

private:
  void check(rnnc_status status) const {
    if (status != RNNC_OK)
      throw std::runtime_error(amplifier_message(context, status));
  }

  amplifier_context *context = nullptr;
};
} // namespace

static void amplify(const std::string &capturePath, const std::string &inPath,
                    const std::string &outPath) {
  Capture capture = readCapture(capturePath);
  SndfileHandle in(inPath);
  if (in.error() || in.channels() != 1)
    throw std::runtime_error(inPath + ": " +
                             (in.error() ? in.strError() : "it is not mono"));
  if (capture.sampleRate > 0 && capture.sampleRate != in.samplerate())
    std::cerr << "warning: the capture was made at " << capture.sampleRate
              << " Hz, and the file has " << in.samplerate() << " Hz\n";
  // Read whole, so that the output may replace the input.
  std::vector<float> dry(in.frames()), wet(dry.size());
  int64_t length = in.read(dry.data(), in.frames());

  Amplifier amplifier;
  amplifier.load(capture);
  for (int64_t first = 0; first < length; first += Amplifier::largestBlock)
    amplifier.process(&dry[first], &wet[first],
                      std::min(Amplifier::largestBlock, length - first));

  SndfileHandle out(outPath, SFM_WRITE, SF_FORMAT_WAV | SF_FORMAT_FLOAT, 1,
                    in.samplerate());
  if (out.error() || out.write(wet.data(), length) != length)
    throw std::runtime_error(outPath + ": " + out.strError());
}

int main(int argc, char **argv) try {
  if (argc != 4) {
    std::cerr << "usage: amplify CAPTURE IN.wav OUT.wav\n";
    return 2;
  }
  amplify(argv[1], argv[2], argv[3]);
  return 0;
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
