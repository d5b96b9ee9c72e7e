#include "Capture.h"

#include <fstream>
#include <nlohmann/json.hpp>

using nlohmann::json;

static void require(bool holds, const char *cause) {
  if (!holds)
    throw std::runtime_error(cause);
}

static size_t unitsOf(const json &settings) {
  size_t units = settings.at("hidden_size");
  require(settings.value("num_layers", 1) == 1, "it has more than one layer");
  require(settings.value("input_size", 1) == 1, "it has inputs for knobs");
  require(units >= 1 && units <= Capture::units, "it must have 1 to 40 units");
  return units;
}

/// Where a row of the file's four gates lies among the model's wider ones.
static size_t placeOf(size_t row, size_t units) {
  return row / units * Capture::units + row % units;
}

/// It lists all weights in one row.
static Capture fromNeuralAmpModeler(const json &file) {
  require(file.at("architecture") == "LSTM", "its architecture is no LSTM");
  size_t units = unitsOf(file.at("config")), rows = Capture::gates * units;
  Capture::Floats weights = file.at("weights");
  require(weights.size() == rows * (units + 2) + 3 * units + 1,
          "its weights do not fit its size");
  Capture capture;
  auto next = weights.begin();
  for (size_t row = 0; row < rows; ++row) {
    size_t place = placeOf(row, units);
    capture.input[place] = *next++;
    for (size_t unit = 0; unit < units; ++unit)
      capture.recurrent[place * Capture::units + unit] = *next++;
  }
  for (size_t row = 0; row < rows; ++row)
    capture.bias[placeOf(row, units)] = *next++;
  for (auto *part : {&capture.firstHidden, &capture.firstCell, &capture.head})
    for (size_t unit = 0; unit < units; ++unit)
      (*part)[unit] = *next++;
  capture.offset[0] = *next;
  if (file.contains("sample_rate") && file["sample_rate"].is_number())
    capture.sampleRate = file["sample_rate"];
  return capture;
}

/// It holds PyTorch's state_dict.
static Capture fromGuitarMl(const json &file) {
  const json &settings = file.at("model_data"), &all = file.at("state_dict");
  require(settings.at("unit_type") == "LSTM", "its unit is no LSTM");
  size_t units = unitsOf(settings), rows = Capture::gates * units;
  require(all.at("rec.weight_hh_l0").size() == rows,
          "its weights do not fit its size");
  Capture capture;
  for (size_t row = 0; row < rows; ++row) {
    size_t place = placeOf(row, units);
    capture.input[place] = all.at("rec.weight_ih_l0").at(row).at(0);
    capture.bias[place] = all.at("rec.bias_ih_l0").at(row).get<float>() +
                          all.at("rec.bias_hh_l0").at(row).get<float>();
    for (size_t unit = 0; unit < units; ++unit)
      capture.recurrent[place * Capture::units + unit] =
          all.at("rec.weight_hh_l0").at(row).at(unit);
  }
  for (size_t unit = 0; unit < units; ++unit)
    capture.head[unit] = all.at("lin.weight").at(0).at(unit);
  capture.offset[0] = all.at("lin.bias").at(0);
  capture.dry[0] = settings.value("skip", 0) > 0 ? 1 : 0;
  return capture;
}

Capture readCapture(const std::string &path) try {
  std::ifstream stream(path);
  require(stream.is_open(), "it cannot be opened");
  json file = json::parse(stream);
  return file.contains("state_dict") ? fromGuitarMl(file)
                                     : fromNeuralAmpModeler(file);
} catch (const std::exception &error) {
  throw std::runtime_error(path + ": " + error.what());
}
