#ifndef RNNC_POLYHEDRAL_PICTURE_H
#define RNNC_POLYHEDRAL_PICTURE_H

#include <string>
#include <vector>

namespace rnnc::polyhedral {

/// Threads against time.
struct Picture {
  struct Bar {
    int64_t thread;
    double begin, end;
    /// An index into `layers`, which gives the colour.
    size_t layer;
    bool isRecurrent;
  };

  std::string toSvg() const;

  std::string title;
  std::vector<std::string> layers;
  /// Times are in seconds.
  std::vector<Bar> bars;
};

} // namespace rnnc::polyhedral

#endif
