#ifndef RNNC_GRAPHS_PAIRNUMBERS_H
#define RNNC_GRAPHS_PAIRNUMBERS_H

#include <cstddef>
#include <cstdint>
#include <vector>

namespace rnnc::graphs {

/// A state of a composition: one of each operand, and the epsilon filter's.
struct StatePair {
  StatePair(int32_t first, int32_t second, bool hasSecondMoved)
      : first(first), second(second), hasSecondMoved(hasSecondMoved) {}
  bool operator==(const StatePair &) const = default;

  int32_t first;
  int32_t second : 31;
  /// Whether the second has taken an epsilon, after which the first may not.
  uint32_t hasSecondMoved : 1;
};

/// Numbers pairs in the order in which they are added. Unlike DenseMap it can
/// prefetch, which hides most of the time that a look-up takes.
class PairNumbers {
public:
  static constexpr int32_t none = -1;

  int32_t size() const { return static_cast<int32_t>(pairs.size()); }
  StatePair operator[](int32_t number) const { return pairs[number]; }
  void prefetch(StatePair pair) const {
    __builtin_prefetch(&slots[home(pair)]);
  }
  int32_t find(StatePair pair) const { return slots[placeOf(pair)].number; }
  /// Gives its number, whether it is new or not.
  int32_t add(StatePair pair) {
    if (pairs.size() >= slots.size() / 3 * 2)
      grow();
    Slot &slot = slots[placeOf(pair)];
    if (slot.number == none) {
      slot = {pair, size()};
      pairs.push_back(pair);
    }
    return slot.number;
  }

private:
  struct Slot {
    StatePair pair = {0, 0, false};
    int32_t number = none;
  };

  size_t home(StatePair pair) const {
    constexpr uint64_t golden = 0x9E3779B97F4A7C15;
    uint64_t key = (uint64_t(pair.first) << 32 | uint64_t(pair.second) << 1 |
                    pair.hasSecondMoved) *
                   golden;
    return ((key ^ key >> 32) * golden) >> shift;
  }
  size_t placeOf(StatePair pair) const {
    size_t place = home(pair);
    while (slots[place].number != none && slots[place].pair != pair)
      place = (place + 1) & (slots.size() - 1);
    return place;
  }
  /// A place follows from the hash's first bits, so the slots stay in order.
  void grow() {
    std::vector<Slot> old(2 * slots.size());
    old.swap(slots);
    --shift;
    for (const Slot &slot : old)
      if (slot.number != none)
        slots[placeOf(slot.pair)] = slot;
  }

  int shift = 64 - 10;
  std::vector<Slot> slots = std::vector<Slot>(1 << 10);
  std::vector<StatePair> pairs;
};

} // namespace rnnc::graphs

#endif
