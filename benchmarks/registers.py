"""Compiles the Triton programs for an A100 and an H100, which needs no GPU, and counts spills."""

import re
import subprocess
import tempfile
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from ranklaw.scoring.kernels import programs

TYPES = {
    programs.reduce_row: "*fp32 i32 i32 *i64 *i64 *fp32",
    programs.compare_rows: "*fp32 i32 *fp32 i32 i32 *fp32 *fp32 *fp32",
    programs.split_row: "*fp32 i32 *fp16 *fp32 fp32",
}


def registers_and_spills(program, capability):
    signature = dict(zip(program.arg_names, [*TYPES[program].split(), "constexpr"], strict=True))
    compiled = triton.compile(
        ASTSource(program, signature, {"block": programs.BLOCK}),
        target=GPUTarget("cuda", capability, 32),
        options={"num_warps": programs.WARPS},
    )
    with tempfile.NamedTemporaryFile() as binary:
        Path(binary.name).write_bytes(compiled.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", binary.name]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()


if __name__ == "__main__":
    print("| Program | Target | Registers | Bytes spilled |\n| --- | --- | --- | --- |")
    for program in TYPES:
        for capability in 80, 90:
            registers, spilled = registers_and_spills(program, capability)
            print(f"| {program.__name__} | sm_{capability} | {registers} | {spilled} |")
