#include "Picture.h"

#include "rnnc/Support/Units.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;
using namespace rnnc::polyhedral;

static constexpr double width = 900, left = 80, right = 40, top = 44;

static StringRef colourOf(size_t layer) {
  static constexpr StringLiteral colours[] = {"#2a6fbb", "#e07b1a", "#2f9e5b",
                                              "#c8403c", "#8459b3", "#1a9fa8",
                                              "#b8961e", "#c75a9b"};
  return colours[layer % std::size(colours)];
}

static void drawText(raw_ostream &out, double x, double y, StringRef anchor,
                     StringRef text) {
  out << formatv(R"(<text x="{0:f1}" y="{1:f1}" text-anchor="{2}">)", x, y,
                 anchor);
  printHTMLEscaped(text, out);
  out << "</text>\n";
}

static void drawBox(raw_ostream &out, double x, double y, double w, double h,
                    StringRef colour, bool solid) {
  out << formatv(
             R"(<rect x="{0:f2}" y="{1:f1}" width="{2:f2}" height="{3:f1}" fill="{4}"{5}/>)",
             x, y, w, h, colour, solid ? "" : R"( opacity=".4")")
      << "\n";
}

static void drawTimeAxis(raw_ostream &out, double y, double duration,
                         double scale) {
  double tick = std::pow(10, std::floor(std::log10(duration)));
  tick /= duration / tick < 2 ? 5 : duration / tick < 5 ? 2 : 1;
  drawBox(out, left, y, duration * scale, 1, "#888", true);
  for (int i = 0; i * tick <= duration; ++i) {
    drawBox(out, left + i * tick * scale, y, 1, 5, "#888", true);
    drawText(out, left + i * tick * scale, y + 19, "middle",
             i ? rnnc::describeTime(i * tick) : "0");
  }
}

/// Returns where it ends.
static double drawLegend(raw_ostream &out, double y,
                         ArrayRef<std::string> layers) {
  double x = left;
  for (auto [layer, name] : enumerate(layers)) {
    double entryWidth = 34 + 7.0 * static_cast<double>(name.size());
    if (x + entryWidth > width - right) {
      x = left;
      y += 20;
    }
    drawBox(out, x, y - 10, 12, 12, colourOf(layer), true);
    drawText(out, x + 17, y, "start", name);
    x += entryWidth;
  }
  drawText(out, left, y + 22, "start",
           "Solid: a chunk of a recurrence. Pale: work lifted out of it. "
           "Simulated.");
  return y + 36;
}

std::string Picture::toSvg() const {
  int64_t threads = 1;
  double duration = 1e-9;
  for (const Bar &bar : bars) {
    threads = std::max(threads, bar.thread + 1);
    duration = std::max(duration, bar.end);
  }
  double laneHeight =
      std::clamp(400.0 / static_cast<double>(threads), 14.0, 36.0);
  double scale = (width - left - right) / duration;
  auto laneTop = [&](int64_t thread) {
    return top + static_cast<double>(thread) * laneHeight;
  };

  std::string body;
  raw_string_ostream out(body);
  drawText(out, left, 24, "start", title);
  for (int64_t thread = 0; thread < threads; ++thread)
    drawText(out, left - 8, laneTop(thread) + laneHeight / 2 + 3, "end",
             "thread " + std::to_string(thread));
  for (const Bar &bar : bars) {
    double length = (bar.end - bar.begin) * scale;
    drawBox(out, left + bar.begin * scale, laneTop(bar.thread),
            length > 2 ? length - 0.6 : length, laneHeight - 3,
            colourOf(bar.layer), bar.isRecurrent);
  }
  drawTimeAxis(out, laneTop(threads) + 2, duration, scale);
  double height = drawLegend(out, laneTop(threads) + 48, layers);
  return formatv(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:f0}" height="{1:f0}" )"
      R"(viewBox="0 0 {0:f0} {1:f0}" font-family="sans-serif" font-size="12">)"
      "\n"
      R"(<rect width="100%" height="100%" fill="white"/>)"
      "\n{2}</svg>\n",
      width, height, body);
}
