#ifndef RNNC_RUNTIME_ONEDNN_H
#define RNNC_RUNTIME_ONEDNN_H

#include "System.h"

namespace rnnc {

/// While it lives, oneDNN starts no threads of its own.
class OnThisThread {
public:
  static constexpr int numControls = 3;
  /// Comes before the first of these.
  static void findControls();

  // Defined elsewhere, these would have aliases, which a library would export.
  OnThisThread() { enter(); }
  ~OnThisThread() { leave(); }

private:
  void enter();
  void leave();

  int saved[numControls] = {};
};

/// A context's primitives, and its weights in their layouts.
struct OneDnn;

/// Sets `result` even if it fails, to something that can be destroyed.
bool createOneDnn(OneDnn **result, void *context, int64_t threads,
                  const char *weights);
void destroyOneDnn(OneDnn *oneDnn);
OneDnn *oneDnnOf(void *context);

} // namespace rnnc

#endif
