#include "Clamps.h"

using namespace rnnc;
using namespace rnnc::importer;

bool Clamps::isWaived(Site site, AffineExpr room) const {
  return waived.contains(site) ||
         (isForChunks &&
          (!time ||
           room.isFunctionOfSymbol(
               mlir::cast<mlir::AffineSymbolExpr>(time).getPosition())));
}

void Clamps::settle(Facts &facts, size_t first) {
  for (Clamp &clamp : llvm::drop_begin(made, first))
    clamp.isNeedless = clamp.isNeedless || facts.proves(clamp.room);
}

bool Clamps::blame(Facts &facts, AffineExpr extent) {
  auto isFixedBy = [&](const std::set<Site> &sites) {
    Facts::Scope scope(facts);
    for (const Clamp &clamp : made)
      if (sites.contains(clamp.site))
        facts.known.push_back(clamp.room);
    return constantOf(facts.refine(extent)).has_value();
  };
  if (signsIn(extent).empty())
    return false;
  // The latest clamps are the likeliest, and earlier ones may contradict them.
  std::set<Site> sites;
  for (const Clamp &clamp : llvm::reverse(made)) {
    if (isFixedBy({clamp.site})) {
      blamed.insert(clamp.site);
      return true;
    }
    sites.insert(clamp.site);
  }
  if (sites.empty() || !isFixedBy(sites))
    return false;
  for (const Clamp &clamp : made)
    if (sites.erase(clamp.site) && !isFixedBy(sites))
      sites.insert(clamp.site);
  blamed.insert(sites.begin(), sites.end());
  return !sites.empty();
}

bool Clamps::waiveMore(bool wasRefused) {
  std::set<Site> all, more;
  for (const Clamp &clamp : made)
    all.insert(clamp.site);
  more = all;
  for (const Clamp &clamp : made)
    if (!clamp.isNeedless)
      more.erase(clamp.site);
  if (wasRefused)
    more.insert(blamed.begin(), blamed.end());
  if (wasRefused && more.empty())
    more = all;
  size_t before = waived.size();
  waived.insert(more.begin(), more.end());
  made.clear();
  blamed.clear();
  return waived.size() > before;
}
