#ifndef RNNC_POLYHEDRAL_MEMO_H
#define RNNC_POLYHEDRAL_MEMO_H

#include "llvm/ADT/StringMap.h"

#include <any>

namespace rnnc::polyhedral {

/// The layers of a stack pose the same questions. isl objects count by their
/// identity here, so equal answers are one object, and the questions that
/// follow from them are again equal.
class Memo {
public:
  /// `compute()`, whose result must depend on nothing but `keys`.
  template <typename Compute, typename... Keys>
  auto operator()(std::tuple<Keys...> keys, Compute compute) {
    // The keys are kept, so that no other object takes their addresses.
    using Entry = std::pair<decltype(compute()), std::tuple<Keys...>>;
    static const char site = 0;
    std::string name;
    append(name, &site);
    std::apply([&](const Keys &...key) { (append(name, key), ...); }, keys);
    if (!entries.contains(name)) {
      Entry entry(compute(), keys);
      entries[name] = entry;
    }
    return std::any_cast<const Entry &>(entries[name]).first;
  }

private:
  template <typename Key>
  static void append(std::string &name, const Key &key) {
    if constexpr (requires { key.get(); }) {
      append(name, static_cast<const void *>(key.get()));
    } else if constexpr (requires { key.size(); }) {
      append(name, key.size());
      for (const auto &element : key)
        append(name, element);
    } else {
      name.append(reinterpret_cast<const char *>(&key), sizeof key);
    }
  }

  llvm::StringMap<std::any> entries;
};

} // namespace rnnc::polyhedral

#endif
