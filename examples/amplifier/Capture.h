#ifndef AMPLIFIER_CAPTURE_H
#define AMPLIFIER_CAPTURE_H

#include <string>
#include <vector>

/// The parameters of amplifier.rnn. Those of units that a file lacks are zero.
struct Capture {
  static constexpr size_t units = 40, gates = 4;
  using Floats = std::vector<float>;

  Floats input = Floats(gates * units);
  Floats recurrent = Floats(gates * units * units);
  Floats bias = Floats(gates * units);
  Floats firstHidden = Floats(units), firstCell = Floats(units);
  Floats head = Floats(units), offset = Floats(1), dry = Floats(1);
  /// 0 if the file does not say.
  double sampleRate = 0;
};

/// Reads a NeuralAmpModeler or GuitarML file, or throws std::exception.
Capture readCapture(const std::string &path);

#endif
