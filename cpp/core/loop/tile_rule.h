// Joins a kernel's formulas to its operands and its targets, as a rule for one tile.
#pragma once

#include <tuple>

#include "core/operands/operands.h"
#include "core/targets/targets.h"

namespace rk {
namespace {

template <class... Items>
RK_INLINE std::tuple<Items...> as_tuple(std::tuple<Items...> items) {
  return items;
}

template <class Item>
RK_INLINE std::tuple<Item> as_tuple(Item item) {
  return std::tuple<Item>{item};
}

// One vector loop over a tile: step(std::tie(writers...), formula, readers...).
template <class T, bool kBackward>
struct Step {
  Tile<T, kBackward> tile;

  template <class... Writers, class Formula, class... Readers>
  RK_VECTOR_LOOP void operator()(std::tuple<Writers&...> writers, Formula formula,
                                 Readers&&... readers) const {
    tile.each([&](auto lanes) RK_LAMBDA RK_FLATTEN {
      std::tuple arguments{readers(lanes)...};  // braces: in their order, which Checked relies on
      auto values = as_tuple(std::apply(formula, arguments));
      static_assert(std::tuple_size_v<decltype(values)> == sizeof...(Writers),
                    "a formula returns one value for each target");
      write(lanes, writers, values, std::index_sequence_for<Writers...>{});
    });
  }

 private:
  template <class Lanes, class Writers, class Values, std::size_t... kOut>
  static RK_INLINE void write(Lanes lanes, Writers& writers, Values& values,
                              std::index_sequence<kOut...>) {
    (std::get<kOut>(writers).write(lanes, std::get<kOut>(values)), ...);
  }
};

// The steps of a kernel that has one formula.
template <class Formula>
auto single_step(Formula formula) {
  return [formula](auto step, auto writers, auto&... readers)
             RK_LAMBDA { step(writers, formula, readers...); };
}

template <class T, class Targets, class Steps, class Operands,
          class = std::make_index_sequence<std::tuple_size_v<Targets>>,
          class = std::make_index_sequence<std::tuple_size_v<Operands>>>
struct TileRule;

template <class T, class... Targets, class Steps, class... Operands, std::size_t... kOut,
          std::size_t... kIn>
struct TileRule<T, std::tuple<Targets...>, Steps, std::tuple<Operands...>,
                std::index_sequence<kOut...>, std::index_sequence<kIn...>> {
  static constexpr bool kNeedsWholeRows = (std::is_base_of_v<NeedsWholeRows, Operands> || ...);
  static constexpr bool kNeedsNeighbours = (std::is_base_of_v<NeedsNeighbours, Operands> || ...);

  // Its size follows from the kernel, so there is no limit to overrun.
  struct Workspace {
    Buffer<T> in[sizeof...(kIn)], out[sizeof...(kOut)];
  };

  struct Sum {
    std::tuple<typename Targets::Sum...> parts;
    Index tokens = 0;
    RK_INLINE void operator+=(const Sum& other) {
      ((std::get<kOut>(parts) += std::get<kOut>(other.parts)), ...);
      tokens += other.tokens;
    }
  };

  std::tuple<Targets...> targets;
  Steps steps;
  std::tuple<Operands...> operands;

  template <bool kBackward>
  RK_INLINE Sum operator()(Tile<T, kBackward> tile, Workspace& workspace) const {
    const auto with_writers = [&](auto&&... writers) RK_LAMBDA {
      const auto with_readers = [&](auto&&... readers) RK_LAMBDA {
        steps(Step<T, kBackward>{tile}, std::tie(writers...), readers...);
      };
      with_readers(std::get<kIn>(operands).open(tile, workspace.in[kIn])...);
      return Sum{{writers.close()...}, tile.tokens()};
    };
    return with_writers(std::get<kOut>(targets).open(tile, workspace.out[kOut])...);
  }

  RK_INLINE void skip(Index row, Index start, Index count) const {
    (std::get<kOut>(targets).skip(row, start, count), ...);
  }

  RK_INLINE void finish_row(Index row, const Sum& sum) const {
    (std::get<kOut>(targets).finish_row(row, std::get<kOut>(sum.parts), sum.tokens), ...);
  }

  RK_INLINE void finish(const Rows& rows, const Sum& all) const {
    if ((overflowed(std::get<kOut>(all.parts)) || ...)) rows.report(kOverflow);
    (std::get<kOut>(targets).finish(std::get<kOut>(all.parts), all.tokens), ...);
  }
};

// `given` is one target or a std::tuple of them.
template <class T, class Given, class Steps, class... Inputs>
auto tile_rule(Given given, Steps steps, Inputs... inputs) {
  auto targets =
      std::apply([](auto... each) { return std::tuple{as_target(each)...}; }, as_tuple(given));
  std::tuple operands{as_operand(inputs)...};
  return TileRule<T, decltype(targets), Steps, decltype(operands)>{targets, steps, operands};
}

}  // namespace
}  // namespace rk
