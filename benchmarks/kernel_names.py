"""A kernel's name as the tables give it."""

import re


def short_name(signature: str) -> str:
    """`void toothops::(anonymous namespace)::f<float>(int)` becomes `f<float>`."""
    bare = re.sub(r"^void |\(anonymous namespace\)::|toothops::|gpu::", "", signature)
    return re.sub(r" +>", ">", bare.split("(")[0].strip())
