"""The ops whose name implies their loops and their body, each a row of a table."""

from typing import Any, ClassVar

from irscope.ir.affine import Affine, AffineMap, dim
from irscope.ir.core import Op
from irscope.ir.definition import define
from irscope.ir.dialects.linalg.generic import MAPS, Looping
from irscope.ir.elements import Elements
from irscope.ir.fields import attribute, optional_attribute
from irscope.ir.kinds import Bracketed, Ints, Keyword
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import I64, Shaped, Tensor

# Each letter is a loop. In an image, D, H and W are `position * stride + tap * dilation`,
# where d, h and w are positions in the output, and x, y and z their taps in the window.
_CONTRACTIONS = {
    "contract": "",
    "dot": "k,k->",
    "matvec": "mk,k->m",
    "vecmat": "k,kn->n",
    "matmul": "mk,kn->mn",
    "matmul_unsigned": "mk,kn->mn",
    "matmul_transpose_a": "km,kn->mn",
    "matmul_transpose_b": "mk,nk->mn",
    "quantized_matmul": "mk,kn,,->mn",
    "batch_matvec": "bmk,bk->bm",
    "batch_vecmat": "bk,bkn->bn",
    "batch_matmul": "bmk,bkn->bmn",
    "batch_matmul_transpose_a": "bkm,bkn->bmn",
    "batch_matmul_transpose_b": "bmk,bnk->bmn",
    "batch_reduce_matmul": "bmk,bkn->mn",
    "quantized_batch_matmul": "bmk,bkn,,->bmn",
    "mmt4d": "mkil,nkjl->mnij",
    "batch_mmt4d": "bmkil,bnkjl->bmnij",
    "conv_1d": "W,z->w",
    "conv_2d": "HW,yz->hw",
    "conv_3d": "DHW,xyz->dhw",
    "conv_1d_nwc_wcf": "nWc,zcf->nwf",
    "conv_1d_ncw_fcw": "ncW,fcz->nfw",
    "conv_2d_nhwc_hwcf": "nHWc,yzcf->nhwf",
    "conv_2d_nhwc_fhwc": "nHWc,fyzc->nhwf",
    "conv_2d_nchw_fchw": "ncHW,fcyz->nfhw",
    "conv_2d_ngchw_fgchw": "ngcHW,fgcyz->ngfhw",
    "conv_2d_ngchw_gfchw": "ngcHW,gfcyz->ngfhw",
    "conv_2d_nhwgc_gfhwc": "nHWgc,gfyzc->nhwgf",
    "conv_3d_ndhwc_dhwcf": "nDHWc,xyzcf->ndhwf",
    "conv_3d_ncdhw_fcdhw": "ncDHW,fcxyz->nfdhw",
    "depthwise_conv_1d_nwc_wc": "nWc,zc->nwc",
    "depthwise_conv_1d_ncw_cw": "ncW,cz->ncw",
    "depthwise_conv_1d_nwc_wcm": "nWc,zcm->nwcm",
    "depthwise_conv_2d_nhwc_hwc": "nHWc,yzc->nhwc",
    "depthwise_conv_2d_nchw_chw": "ncHW,cyz->nchw",
    "depthwise_conv_2d_nhwc_hwcm": "nHWc,yzcm->nhwcm",
    "depthwise_conv_3d_ndhwc_dhwc": "nDHWc,xyzc->ndhwc",
    "depthwise_conv_3d_ncdhw_cdhw": "ncDHW,cxyz->ncdhw",
    "depthwise_conv_3d_ndhwc_dhwcm": "nDHWc,xyzcm->ndhwcm",
}
_CONTRACTIONS |= {
    f"{name}_q": loops.replace("->", ",,->")
    for name, loops in _CONTRACTIONS.items()
    if "W" in loops
}
_POOLS = {
    "nwc": "nWc,z->nwc",
    "ncw": "ncW,z->ncw",
    "nhwc": "nHWc,yz->nhwc",
    "nchw": "ncHW,yz->nchw",
    "ndhwc": "nDHWc,xyz->ndhwc",
}
_POOL_FUNCTIONS = ("sum", "max", "min", "max_unsigned", "min_unsigned")
_FUNCTIONS = {
    1: "copy abs ceil floor negf exp log reciprocal round sqrt rsqrt square tanh erf",
    2: "add sub mul div div_unsigned max min powf",
    3: "select",
}
_TAPS = {"D": "x", "H": "y", "W": "z"}


class _DenseInts(Ints):
    def encode(self, value: tuple[int, ...]) -> Elements:
        return Elements.of(Tensor((len(value),), I64), value)


class Named(Looping):
    """Its body is implied; only MLIR's generic form spells it out."""

    has_more_regions = True
    outline = "ins(%inputs... : TYPES) outs(%output : TYPE) -> TYPE"
    loops: ClassVar[str] = ""
    """As an einsum; empty if all operands are indexed alike."""
    given_maps = optional_attribute(MAPS, key="indexing_maps")
    cast = attribute(Keyword("cast_signed cast_unsigned", "linalg.type_fn"), "cast_signed")
    strides = attribute(_DenseInts(), ())
    dilations = attribute(_DenseInts(), ())

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes: dict[str, Any] = {}
        for key in ("kind", "indexing_maps"):
            if parser.accept(key):
                parser.expect("=")
                attributes |= parser.decoded({key: parser.attribute()})
        attributes |= parser.attributes()
        groups = cls.parse_operands(parser)
        return cls.from_parts(groups, attributes | parser.attributes(), []).parse_arrow(parser)

    def print(self, printer: Printer) -> None:
        keywords = [key for key in ("kind", "indexing_maps") if key in self.attributes]
        for key in keywords:
            value = self.definition.attributes[key].kind.encode(self.attributes[key])
            printer.write(f" {key} = {printer.attribute(value)}")
        printer.write(printer.attributes(self, keywords) + self.operands_text(printer))
        printer.write(self.arrow_text(printer))

    @property
    def is_unsigned(self) -> bool:
        return self.cast == "cast_unsigned" or self.op_name.endswith("unsigned")

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        if self.given_maps:
            return self.given_maps
        if not self.loops:
            rank = self.operands[-1].tensor.rank
            ranks = (rank if isinstance(value.type, Shaped) else 0 for value in self.operands)
            return tuple(AffineMap.picking(rank, range(each)) for each in ranks)
        inputs, output = self.loops.split("->")
        letters = list(dict.fromkeys(filter(str.islower, output + inputs)))
        spatial = [letter for letter in inputs if letter in _TAPS]

        def position(letter: str) -> Affine:
            if letter not in spatial:
                return dim(letters.index(letter))
            stride, dilation = (
                steps[spatial.index(letter)] if steps else 1
                for steps in (self.strides, self.dilations)
            )
            return position(letter.lower()) * stride + position(_TAPS[letter]) * dilation

        words = (*inputs.split(","), output)
        return tuple(AffineMap.of(len(letters), map(position, word)) for word in words)

    def expect_operands(self, inputs: int) -> None:
        if self.segments != (inputs, 1):
            self.fail(f"needs {inputs} 'ins' and 1 'outs'")
        spatial = sum(letter in _TAPS for letter in self.loops)
        if {len(self.strides), len(self.dilations)} - {0, spatial}:
            self.fail(f"needs {spatial} strides and {spatial} dilations")


class Contraction(Named):
    """Sums products. A quantized one takes each factor's zero point as well."""

    def verify(self) -> None:
        self.expect_operands(max(self.loops.count(",") + 1, 2))
        if not self.loops and not self.given_maps:
            self.fail("needs 'indexing_maps'")
        super().verify()


class Pooling(Named):
    """Its second input only gives the window's sizes."""

    def verify(self) -> None:
        self.expect_operands(2)
        super().verify()


class Function(Named):
    """One function of the elements at each position."""

    kind = optional_attribute(Bracketed("linalg.elementwise_kind"))
    older_kind = optional_attribute(Bracketed("linalg.binary_fn"), key="fun")

    @property
    def function(self) -> str:
        default = {"linalg.elemwise_unary": "exp", "linalg.elemwise_binary": "add"}
        name = self.kind or self.older_kind or default.get(self.op_name, self.op_name)
        return name.removeprefix("linalg.").removesuffix("_signed")

    def verify(self) -> None:
        plain = self.function.replace("max_unsigned", "max").replace("min_unsigned", "min")
        arities = [arity for arity, names in _FUNCTIONS.items() if plain in names.split()]
        if not arities:
            self.fail(f"does not know the function '{self.function}'")
        self.expect_operands(arities[0])
        super().verify()


def _define(name: str, base: type[Named], loops: str = "") -> None:
    define(f"linalg.{name}")(type(name.title().replace("_", ""), (base,), {"loops": loops}))


for _name, _loops in _CONTRACTIONS.items():
    _define(_name, Contraction, _loops)
for _name, _loops in _POOLS.items():
    for _function in _POOL_FUNCTIONS:
        _define(f"pooling_{_name}_{_function}", Pooling, _loops)
for _name in " ".join(["elementwise elemwise_unary elemwise_binary", *_FUNCTIONS.values()]).split():
    _define(_name, Function)
