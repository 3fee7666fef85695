#include "weight.hpp"

#include "runtime.hpp"
#include "team.hpp"
#include "views.hpp"

namespace tilemul::ggml {
namespace {

constexpr PackOptions kRowsAreColumns{.trans_b = true};

View matrices_at(const void* data, const Tensor& tensor) {
  return view_like(tensor, data, {tensor.ne[2], tensor.ne[1], tensor.ne[0]});
}

// Gives the memory back once the last product that uses it has ended.
struct PackedInRoom {
  PackedInRoom(const View& weights, Bytes bytes)
      : room(bytes), packed(pack_into(runtime().context, weights, bytes, kRowsAreColumns)) {}
  ~PackedInRoom() {
    unlock(room);
    release(room);
  }

  Bytes room;
  Packed packed;
};

}  // namespace

std::size_t packed_bytes(const Tensor& tensor) {
  if (!is_weight_type(tensor) || tensor.ne[3] != 1 || !runtime().host.is_contiguous(&tensor))
    return 0;
  return packed_size(runtime().context, matrices_at(nullptr, tensor), kRowsAreColumns);
}

Weight::Weight(Tensor& tensor, Bytes room_to_pack)
    : tensor_(tensor),
      own_bytes_(tensor.data, runtime().host.nbytes(&tensor)),
      room_to_pack_(room_to_pack) {
  tensor.extra = this;
}

bool Weight::pack(const std::byte* source) {
  const std::scoped_lock lock(mutex_);
  if (stays_plain_ || room_to_pack_.empty()) return false;
  packed_.reset();  // first, since that releases the room
  tensor_.data = own_bytes_.data();
  const auto held = std::make_shared<PackedInRoom>(matrices_at(source, tensor_), room_to_pack_);
  packed_ = {held, &held->packed};
  return true;
}

bool Weight::refer_to_file(const std::byte* mapped_source) {
  const std::scoped_lock lock(mutex_);
  if (stays_plain_) return false;
  Mapping file = Mapping::duplicate({mapped_source, own_bytes_.size()});
  if (file.pages().empty()) return false;
  packed_.reset();
  file_ = std::move(file);
  tensor_.data = file_.pages().last(own_bytes_.size()).data();
  return true;
}

std::shared_ptr<const Packed> Weight::packed() const {
  const std::scoped_lock lock(mutex_);
  return packed_;
}

void Weight::read(std::size_t offset, Bytes to) const {
  const std::shared_ptr<const Packed> weights = packed();
  if (!weights) {
    std::copy_n(tensor_.data + offset, to.size(), to.data());
    return;
  }
  std::vector<std::byte> panel;
  while (!to.empty()) {
    const auto matrix = static_cast<std::int64_t>(offset / tensor_.nb[2]);
    const auto row = static_cast<std::int64_t>(offset % tensor_.nb[2] / tensor_.nb[1]);
    const std::int64_t first = row - row % weights->column_alignment();
    const std::int64_t rows = std::min(weights->column_alignment(), tensor_.ne[1] - first);
    panel.resize(rows * tensor_.nb[1]);
    unpack(runtime().context, (*weights)[matrix].columns(first, first + rows),
           view_like(tensor_, panel.data(), {rows, tensor_.ne[0]}),
           {.trans_b = true, .executor = &kThisThread});
    const std::size_t start = offset % tensor_.nb[2] - first * tensor_.nb[1];
    const std::size_t bytes = std::min(to.size(), panel.size() - start);
    std::copy_n(&panel[start], bytes, to.data());
    offset += bytes;
    to = to.subspan(bytes);
  }
}

void Weight::make_plain() {
  const std::scoped_lock lock(mutex_);
  stays_plain_ = true;
  if (!packed_) return;
  unpack(runtime().context, *packed_, matrices_at(own_bytes_.data(), tensor_), kRowsAreColumns);
  packed_.reset();
}

void Weight::make_writable() {
  make_plain();
  const std::scoped_lock lock(mutex_);
  if (tensor_.data == own_bytes_.data()) return;
  std::copy_n(tensor_.data, own_bytes_.size(), own_bytes_.data());
  tensor_.data = own_bytes_.data();
}

}  // namespace tilemul::ggml
