#include "harness/operand.hpp"

#include <utility>

namespace tilemul::test {
namespace {

Image image_of(const Array& array, const Layout& layout) {
  Image image(array.shape, array.type, layout);
  image.write(array);
  return image;
}

}  // namespace

Operand::Operand(const Target& target, const Array& array, const Layout& layout, Access access)
    : Operand(target, image_of(array, layout), array.shape, array.type, layout, access) {}

Operand::Operand(const Target& target, const Shape& shape, DType type, const Layout& layout)
    : Operand(target, Image(shape, type, layout), shape, type, layout, Access::write) {}

Operand::Operand(const Target& target, Image image, const Shape& shape, DType type,
                 const Layout& layout, Access access)
    : image_(std::move(image)),
      memory_(target.place(image_.bytes(), layout.guard, access)),
      view_(image_.bytes().empty() ? nullptr : memory_->data() + image_.origin(), type, shape,
            layout.strides, target.context.device()) {}

}  // namespace tilemul::test
