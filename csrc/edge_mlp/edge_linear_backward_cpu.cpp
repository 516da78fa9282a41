// Each thread takes a run of rows and rebuilds their hidden values one tile at a time. Bound by the products.
//
// The last layer's z was never stored, and is not needed: its dz is sparse + offset + slope * W h, so that
//   dh = W^T sparse + W^T offset + (W^T slope W) h        dW = sparse h^T + offset sum(h)^T + slope W sum(h h^T)
// which takes one square product and half a Gram matrix per edge, or with a frozen norm no dense product at all.
#include "common/cloud_sums.h"
#include "edge_mlp/edge_tiles.h"

namespace toothops {
namespace {

template <class T>
struct Factors {
  explicit Factors(const EdgeLinearBackward<T>& op)
      : inputs(op.input.channels),
        outputs(op.out_channels),
        folded(op.grad.winners && op.grad.correction),
        weight({op.weight, inputs, 1}, outputs, inputs),
        sloped(folded ? outputs : 0, inputs),
        mix(folded ? inputs : 0, inputs),
        offset(1, inputs) {
    if (!folded) return;
    for (int64_t o = 0; o < outputs; ++o)
      add_scaled(sloped.row(o), weight.row(o), op.grad.correction[outputs + o], inputs);
    multiply(sloped.view().transposed(), weight, mix, inputs, outputs, inputs);
    multiply<T>({op.grad.correction, 0, 1}, weight, offset, 1, outputs, inputs);
  }

  const int64_t inputs, outputs;
  const bool folded;
  const Matrix<T> weight, sloped, mix, offset;  // W, slope W, W^T slope W, W^T offset
};

template <class T>
class LinearBackward {
 public:
  using V = Vec<T>;
  using Run = typename EdgeTile<T>::Run;

  LinearBackward(const EdgeLinearBackward<T>& op, const Factors<T>& factors, double* sums)
      : op_(op),
        factors_(factors),
        inputs_(factors.inputs),
        outputs_(factors.outputs),
        totals_(sums),
        tile_(op.input, outputs_),
        hidden_(kTileEdges, inputs_),
        slopes_(kTileEdges, inputs_),
        grad_hidden_(kTileEdges, inputs_),
        grad_z_(op.stored ? kTileEdges : 0, outputs_),
        grad_weight_(outputs_, inputs_),
        gram_(factors.folded ? inputs_ + 1 : 0, inputs_),
        sums_(2, inputs_),
        position_(op.input.k, 0) {}

  // `per_point` is where a gathered input's gradient is summed.
  void run(int64_t first_row, int64_t end_row, T* per_point) {
    tile_.for_each(first_row, end_row, [&] {
      prefetch_gradients(tile_, op_.grad, outputs_, op_.grad_center);
      tile_.template activate<true>(op_.affine, op_.activation, hidden_, slopes_);
      if (op_.stored) {
        through_stored();
      } else {
        through_statistics();
        for (const Run& run : tile_) through_winners(run);
      }
      for (const Run& run : tile_) {
        op_.input.center ? pass_back<true>(run, per_point) : pass_back<false>(run, op_.grad_source);
      }
      flush_sums(sums_, inputs_, totals_);
    });
  }

  void add_weight_gradient(double* totals) const {
    if (factors_.folded) {
      for (int64_t r = 0; r < inputs_; ++r) {
        for (int64_t c = 0; c < r; ++c) gram_.row(r)[c] = gram_.row(c)[r];
      }
      multiply(factors_.sloped.view(), gram_, grad_weight_, outputs_, inputs_, inputs_, Into::add);
    }
    for (int64_t o = 0; o < outputs_; ++o) {
      if (factors_.folded) add_scaled(grad_weight_.row(o), gram_.row(inputs_), op_.grad.correction[o], inputs_);
      std::copy_n(grad_weight_.row(o), inputs_, totals + o * inputs_);
    }
  }

 private:
  void through_stored() {
    const T* offsets = op_.grad.correction ? op_.grad.correction : tile_.zeros.data();
    const T* slopes = op_.grad.correction ? offsets + outputs_ : offsets;
    for (const Run& run : tile_) {
      for (int e = run.begin; e < run.end; ++e) {
        const int64_t at = tile_.offset(run, e, outputs_);
        for (int64_t c = 0; c < outputs_; c += kLanes<T>) {
          const int64_t left = outputs_ - c;
          const V plain = load(op_.grad.direct + at + c, left) + load(offsets + c, left);
          store(grad_z_.row(e) + c, multiply_add(load(slopes + c, left), load(op_.stored + at + c, left), plain));
        }
      }
    }
    multiply(grad_z_.view(), factors_.weight, grad_hidden_, tile_.count, outputs_, inputs_);
    multiply(grad_z_.view().transposed(), hidden_, grad_weight_, outputs_, tile_.count, inputs_, Into::add);
  }

  void through_statistics() {
    if (!factors_.folded) return std::fill(grad_hidden_.row(0), grad_hidden_.row(tile_.count), T());
    multiply(hidden_.view(), factors_.mix, grad_hidden_, tile_.count, inputs_, inputs_);
    for (int64_t c = 0; c < inputs_; c += 2 * kLanes<T>) {
      const int64_t columns = std::min<int64_t>(2 * kLanes<T>, inputs_ - c);
      multiply(hidden_.view().transposed(), hidden_.row(0) + c, hidden_.stride, gram_.row(0) + c, gram_.stride,
               c + columns, tile_.count, columns, Into::add);
    }
    const T one = 1;
    multiply<T>({&one, 0, 0}, hidden_.row(0), hidden_.stride, gram_.row(inputs_), 0, 1, tile_.count, inputs_,
                Into::add);
  }

  void through_winners(const Run& run) {
    if (run.begin == run.end) return;
    for (int e = run.begin; e < run.end; ++e) position_[tile_.slot[e]] = e;
    const int32_t first = tile_.slot[run.begin], last = tile_.slot[run.end - 1];
    const int64_t inputs = inputs_;
    for (int64_t o = 0; o < outputs_; ++o) {
      const int32_t slot = op_.grad.winners[run.row * outputs_ + o];
      const T grad = op_.grad.direct[run.row * outputs_ + o];
      if (slot < first || slot > last || grad == 0) continue;
      const T *weight = factors_.weight.row(o), *hidden = hidden_.row(position_[slot]);
      T *grad_hidden = grad_hidden_.row(position_[slot]), *grad_weight = grad_weight_.row(o);
      _Pragma("GCC unroll 4") for (int64_t c = 0; c < inputs; c += kLanes<T>) {
        store(grad_hidden + c, multiply_add(splat(grad), load(weight + c), load(grad_hidden + c)));
        store(grad_weight + c, multiply_add(splat(grad), load(hidden + c), load(grad_weight + c)));
      }
    }
  }

  template <bool kGathered>
  void pass_back(const Run& run, T* out) {
    const int64_t inputs = inputs_, stride = slopes_.stride;
    const int begin = run.begin, end = run.end;
    if (!kGathered) out += run.row * op_.input.k * inputs;
    for (int64_t c = 0; c < inputs; c += kLanes<T>) {
      const int64_t left = inputs - c;
      const V scale = load(op_.affine + c, left), center = load(run.center + c, left);
      const V offset = load(factors_.offset.row(0) + c);
      const T *grad_hidden = grad_hidden_.row(0) + c, *slopes = slopes_.row(0) + c;
      V sum{}, weighted_sum{};
      for (int e = begin; e < end; ++e) {
        const V dy = (load(grad_hidden + e * stride) + offset) * load(slopes + e * stride);
        sum += dy;
        weighted_sum = multiply_add(dy, load(tile_.source[e] + c, left) + center, weighted_sum);
        if (kGathered) {
          add_into(out + tile_.point[e] * inputs + c, dy * scale, left);
        } else {
          store(out + tile_.slot[e] * inputs + c, dy * scale, left);
        }
      }
      add_into(sums_.row(0) + c, sum);
      add_into(sums_.row(1) + c, weighted_sum);
      if (kGathered) {
        T* grad_center = op_.grad_center + run.row * inputs + c;
        store(grad_center, (run.opens_row ? V{} : load(grad_center, left)) + sum * scale, left);
      }
    }
  }

  const EdgeLinearBackward<T> op_;
  const Factors<T>& factors_;
  const int64_t inputs_, outputs_;
  double* const totals_;
  EdgeTile<T> tile_;
  Matrix<T> hidden_, slopes_, grad_hidden_, grad_z_, grad_weight_;
  Matrix<T> gram_;  // the upper half of sum(h h^T), then sum(h)
  Matrix<T> sums_;
  Buffer<int32_t> position_;  // of each of the current row's slots in the tile
};

}  // namespace

template <class T>
template <Isa>
void EdgeLinearBackward<T>::cpu() const {
  const Factors<T> factors(*this);
  const int64_t channels = input.channels, per_cloud = input.center ? input.point_count * channels : 0;
  CloudSums<T> per_point(grad_source, input.batch, input.rows, (input.k + 1) * (channels + out_channels), per_cloud);
  const PartTotals norm_totals(per_point.parts, 2 * channels), weight_totals(per_point.parts, out_channels * channels);
  parallel_tasks(per_point.parts.count, [&](int64_t part) {
    LinearBackward<T> backward(*this, factors, norm_totals.of(part));
    per_point.for_clouds(part, [&](int64_t, int64_t begin, int64_t end, T* cloud_sums) {
      for (int64_t slot = begin * input.k; slot < end * input.k && !input.center; ++slot) {
        if (input.index[slot] < 0) std::fill_n(grad_source + slot * channels, channels, T());
      }
      backward.run(begin, end, cloud_sums);
    });
    backward.add_weight_gradient(weight_totals.of(part));
  });
  per_point.merge();
  norm_totals.write(sums);
  weight_totals.write(grad_weight);
}

TOOTHOPS_INSTANTIATE_CPU(EdgeLinearBackward);

}  // namespace toothops
