"""What LLVM does with a kernel, where that differs from Numba's own way. It halves the time to compile.

Numba optimises and emits a function's code again within each caller. Here that is done once, for the whole kernel.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler


class _LinkedOnly(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # keeps a copy for the callers
        for function in self.get_defined_functions():
            function.linkage = "available_externally"


class _WholeKernel(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        # A part is passed as hundreds of numbers. Only from an internal function can the unused ones be dropped.
        for function in self.get_defined_functions():
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = "internal"
        # The loops are short, so unrolling them costs more to set up than it saves.
        options = binding.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = True
        options.slp_vectorization = False
        options.loop_unrolling = False
        options.loop_interleaving = False
        builder = binding.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


def _pipeline(kind: type[Any]) -> type:
    class Pipeline(compiler.Compiler):
        def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
            library = kind(target.codegen(), "suffice")
            library.enable_object_caching()
            super().__init__(typing, target, library, *rest)

    return Pipeline


FOR_KERNELS, FOR_INNER_FUNCTIONS = _pipeline(_WholeKernel), _pipeline(_LinkedOnly)
