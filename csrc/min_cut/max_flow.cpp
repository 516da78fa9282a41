// Boykov and Kolmogorov's algorithm (PAMI 2004). A tree of unsaturated arcs grows from each terminal; where the two
// meet, flow is pushed, and the nodes that this cuts off look for new parents. The trees outlive each push, which suits
// meshes: nearly every node touches a terminal, and paths are short.
#include <algorithm>
#include <deque>

#include "min_cut/buckets.h"
#include "min_cut/min_cut.h"

namespace toothops {
namespace {

struct Arc {
  int32_t head;
  int32_t flow_slot;  // into `residuals_`; the opposite arc's is flow_slot ^ 1
};

enum Tree : int8_t { kSource, kSink, kFree };
constexpr int32_t kTerminal = -1, kOrphan = -2;

struct Node {
  int64_t terminal;  // what is left of the arc between this root and its tree's terminal
  int64_t checked;   // the push after which `depth` was last known to be right
  int32_t parent;    // a node, kTerminal or kOrphan
  int32_t link;      // the slot of the arc that carries flow between this node and its parent
  int32_t depth;
  Tree tree;
  bool queued;
};

class Flow {
 public:
  Flow(const Graph& graph, const int64_t* capacities, const int64_t* terminals)
      : arcs_(graph.nodes,
              [&](const auto& put) {
                for (int32_t slot = 0; slot < 2 * graph.edges; ++slot) {
                  put(graph.pairs[slot], Arc{static_cast<int32_t>(graph.pairs[slot ^ 1]), slot});
                }
              }),
        residuals_(2 * graph.edges),
        nodes_(graph.nodes) {
    for (size_t slot = 0; slot < residuals_.size(); ++slot) residuals_[slot] = capacities[slot / 2];
    for (int32_t node = 0; node < graph.nodes; ++node) {
      const int64_t terminal = terminals[node];
      const Tree tree = terminal > 0 ? kSource : terminal < 0 ? kSink : kFree;
      nodes_[node] = {std::abs(terminal), 0, kTerminal, 0, 1, tree, false};
      if (tree != kFree) activate(node);
    }
  }

  int64_t maximize() {
    int64_t total = 0;
    for (; !active_.empty(); active_.pop_front()) {
      const int32_t node = active_.front();
      nodes_[node].queued = false;
      while (const Arc* bridge = grow(node)) {
        total += push(node, *bridge);
        for (++pushes_; !orphans_.empty(); orphans_.pop_front()) adopt(orphans_.front());
      }
    }
    return total;
  }

  bool reached_from_source(int64_t node) const { return nodes_[node].tree == kSource; }

 private:
  // Flow runs away from the source tree's roots, and towards the sink tree's.
  static int32_t slot_to_child(const Arc& arc, Tree tree) { return arc.flow_slot ^ tree; }
  static int32_t slot_to_parent(const Arc& arc, Tree tree) { return arc.flow_slot ^ tree ^ 1; }

  void activate(int32_t node) {
    if (!nodes_[node].queued) active_.push_back(node);
    nodes_[node].queued = true;
  }

  void make_orphan(int32_t node) {
    nodes_[node].parent = kOrphan;
    orphans_.push_back(node);
  }

  // Claims the node's free neighbours, until it finds an arc to the other tree.
  const Arc* grow(int32_t node) {
    const Node& from = nodes_[node];
    if (from.tree == kFree) return nullptr;
    for (const Arc& arc : arcs_[node]) {
      const int32_t slot = slot_to_child(arc, from.tree);
      if (residuals_[slot] == 0) continue;
      Node& to = nodes_[arc.head];
      if (to.tree == kFree) {
        activate(arc.head);
      } else if (to.tree != from.tree) {
        return &arc;
      } else if (to.checked > from.checked || to.depth <= from.depth + 1) {
        continue;  // no short cut to its root
      }
      to = {0, from.checked, node, slot, from.depth + 1, from.tree, to.queued};
    }
    return nullptr;
  }

  int64_t push(int32_t node, const Arc& bridge) {
    const int32_t middle = slot_to_child(bridge, nodes_[node].tree);
    int64_t amount = residuals_[middle];
    for (int32_t at : {node, bridge.head}) {
      for (; nodes_[at].parent != kTerminal; at = nodes_[at].parent) {
        amount = std::min(amount, residuals_[nodes_[at].link]);
      }
      amount = std::min(amount, nodes_[at].terminal);
    }
    const auto saturates = [&](int32_t slot) {
      residuals_[slot ^ 1] += amount;
      return (residuals_[slot] -= amount) == 0;
    };
    saturates(middle);
    for (int32_t at : {node, bridge.head}) {
      const size_t earlier = orphans_.size();
      for (int32_t parent; (parent = nodes_[at].parent) != kTerminal; at = parent) {
        if (saturates(nodes_[at].link)) make_orphan(at);
      }
      if ((nodes_[at].terminal -= amount) == 0) make_orphan(at);
      // Those nearest the root go first: once they have parents, their descendants have many to choose from.
      std::reverse(orphans_.begin() + earlier, orphans_.end());
    }
    return amount;
  }

  // The node's depth in its tree, or 0 if it hangs from an orphan.
  int32_t rooted_depth(int32_t node) {
    int32_t steps = 0, top = node;
    for (; nodes_[top].checked != pushes_ && nodes_[top].parent >= 0; top = nodes_[top].parent) ++steps;
    if (nodes_[top].parent == kOrphan) return 0;
    nodes_[top].checked = pushes_;
    const int32_t depth = nodes_[top].depth + steps;
    for (int32_t level = depth; node != top; node = nodes_[node].parent) {
      nodes_[node].checked = pushes_;
      nodes_[node].depth = level--;
    }
    return depth;
  }

  void adopt(int32_t node) {
    Node& orphan = nodes_[node];
    const Tree tree = orphan.tree;
    for (const Arc& arc : arcs_[node]) {
      const int32_t slot = slot_to_parent(arc, tree);
      if (nodes_[arc.head].tree != tree || residuals_[slot] == 0) continue;
      const int32_t depth = rooted_depth(arc.head);
      if (depth > 0 && (orphan.parent == kOrphan || depth + 1 < orphan.depth)) {
        orphan = {0, pushes_, arc.head, slot, depth + 1, tree, orphan.queued};
      }
    }
    if (orphan.parent != kOrphan) return;
    orphan.tree = kFree;
    for (const Arc& arc : arcs_[node]) {
      if (nodes_[arc.head].tree != tree) continue;
      if (residuals_[slot_to_parent(arc, tree)] > 0) activate(arc.head);
      if (nodes_[arc.head].parent == node) make_orphan(arc.head);
    }
  }

  Buckets<Arc> arcs_;
  std::vector<int64_t> residuals_;
  std::vector<Node> nodes_;
  std::deque<int32_t> active_, orphans_;
  int64_t pushes_ = 0;
};

}  // namespace

int64_t max_flow(const Graph& graph, const int64_t* capacities, const int64_t* terminals, bool* source_side) {
  Flow flow(graph, capacities, terminals);
  const int64_t total = flow.maximize();
  for (int64_t node = 0; node < graph.nodes; ++node) source_side[node] = flow.reached_from_source(node);
  return total;
}

}  // namespace toothops
