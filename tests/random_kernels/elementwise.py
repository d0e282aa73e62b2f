"""Random statements that work on each element."""

from random_kernels.reference import FLOATS, INTEGERS, RESTRICTED
from random_kernels.tiles import is_float
from random_kernels.writer import Value, Writer

WIDTHS = [["int8", "uint8", "float8_e4m3fn", "float8_e5m2"], ["int16", "uint16", "float16", "bfloat16"]]
WIDTHS += [["int32", "uint32", "float32"], ["int64", "uint64", "float64"]]


def arithmetic(w: Writer) -> None:
    x = w.any_value()
    if w.chance(0.2):
        x = w.cast(x, w.pick(*INTEGERS, *FLOATS))
    symbols = ["+", "-", "*"] * 2 + ["minimum", "maximum", "<", "==", ">=", "!="]
    symbol = w.pick(*symbols, *([] if is_float(x.dtype) else ["//", "%", "cdiv", "&", "|", "^", "<<", ">>"]))
    x = w.cast(x, x.dtype, small=symbol == "*")
    y = w.operand(x.dtype, x.shape, small=symbol == "*", may_broadcast=True).text
    if w.chance(0.2):
        y = str(w.pick(0, 1, 2, 3, 7, 8))
    left = w.pick(*[x.text] * 6, f"(-{x.text})", f"abs({x.text})") if x.dtype[0] != "u" else x.text
    text = f"{symbol}({left}, {y})" if symbol.isalpha() else f"{left} {symbol} {y}"
    w.define(text, "bool" if symbol in ("<", "==", ">=", "!=") else x.dtype, x.shape)


def divide(w: Writer) -> None:
    """Correctly rounded, so exact. A divisor is often one to a row, which has code of its own."""
    x = w.any_value()
    if w.chance(0.5):
        x = w.cast(x, w.pick("float32", *FLOATS))
    shape = tuple(w.pick(1, size) for size in x.shape)
    y = w.operand(x.dtype, shape, may_broadcast=True).text
    divisor = w.pick(*[f"where({y} != 0, {y}, 3)"] * 3, str(w.pick(2, 3, 7, 49)))
    symbol = w.pick("/", "/", "/", "//", "%") if is_float(x.dtype) else "/"
    dtype = x.dtype if is_float(x.dtype) else "float32"  # a quotient of integers has no dtype until it is given one
    w.define(f"{dtype}({x.text} {symbol} {divisor})", dtype, x.shape)


def unary(w: Writer) -> None:
    x = w.any_value()
    forms = ["sqrt(abs({}))", "sqrt({})", "floor({})", "ceil({})", "isnan({})"]
    form = w.pick(*forms) if is_float(x.dtype) else w.pick("~{}", "{} ** 2", "{} ** 5")
    w.define(form.format(x.text), "bool" if "isnan" in form else x.dtype, x.shape)


def count_bits(w: Writer) -> None:
    x = w.any_value()
    x = w.cast(x, x.dtype if x.dtype in INTEGERS else w.pick(*INTEGERS))
    y = w.operand(x.dtype, x.shape, may_broadcast=True).text
    w.define(w.pick("popcount({})", "count_leading_zeros({})", "mul_high({}, {})").format(x.text, y), x.dtype, x.shape)


def logic(w: Writer) -> None:
    shape = w.any_value(any_dtype=True).shape
    x, y = w.operand("bool", shape).text, w.pick(w.operand("bool", shape, may_broadcast=True).text, w.mask(shape))
    w.define(f"{w.pick('', '~')}{x} {w.pick('&', '|', '^', '==')} {y}", "bool", shape)


def convert(w: Writer) -> None:
    """Rounds, saturates and wraps. The reference would round a 64-bit integer twice on its way to a narrow float."""
    x = w.any_value(any_dtype=True)
    narrow = ["float16", "bfloat16", *RESTRICTED] * (x.dtype not in ("int64", "uint64"))
    dtype = w.pick(*INTEGERS, "bool", "float32", "float64", *narrow * 2)
    w.define(f"{x.text}.astype({dtype})", dtype, x.shape)


def reinterpret(w: Writer) -> None:
    x = w.any_value()
    dtype = w.pick(*next(dtypes for dtypes in WIDTHS if x.dtype in dtypes))
    settled = f"where({x.text} == {x.text}, {x.text} + 0, 1)"  # with one zero, and no NaN
    w.define(f"bitcast({settled if is_float(x.dtype) else x.text}, {dtype})", dtype, x.shape)


def from_scalars(w: Writer) -> None:
    """With Constants, this is the folder's work."""
    for name in w.random.sample(list(w.scalars), 2):
        w.define(f"full((), {name}, {w.scalars[name].dtype})", w.scalars[name].dtype, ())
    for _ in range(w.pick(1, 2, 4)):
        w.pick(arithmetic, arithmetic, divide, unary, convert, convert)(w)


def select(w: Writer) -> None:
    x = w.any_value(any_dtype=True)
    condition = w.mask(x.shape) if w.chance(0.6) else w.operand("bool", x.shape, may_broadcast=True).text
    y = w.operand(x.dtype, x.shape, may_broadcast=True) if w.chance(0.6) else None
    y = y or Value("2" if x.dtype in INTEGERS + FLOATS else f"full((), 1, {x.dtype})", x.dtype, (), True)
    w.define(f"where({condition}, {x.text}, {y.text})", x.dtype, x.shape, x.small and y.small)
