"""Writes the kernel: beside arithmetic, its ids, memory, and what threads do together."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import singledispatchmethod

from warpfold.ir.core import Operation
from warpfold.ir.dialects import cf, gpu, memref, vector, wf
from warpfold.ir.dialects.gpu.collectives import CollectiveOp
from warpfold.ir.dialects.gpu.matrices import MatrixAccessOp, MatrixOp
from warpfold.ir.dialects.memref.access import AccessOp, AtomicOp
from warpfold.ir.types import MatrixType, MemRefType, VectorType, i1, i32, i64
from warpfold.ir.value import Value
from warpfold.lower.core_form.addresses import LowAddressOp, SeparatorOp
from warpfold.lower.emulation.accesses import element_count
from warpfold.lower.errors import LoweringError
from warpfold.lower.parameters import Parameter
from warpfold.lower.subgroups import is_ballot
from warpfold.lower.uniformity import Varies
from warpfold.targets.gpu.dialect import Dialect
from warpfold.targets.gpu.kernel import ArrayVariable, Kernel, Place, Scalar, Space
from warpfold.targets.gpu.lane_masks import MASKED_OPS, MaskingWriter
from warpfold.targets.gpu.matrix_unit import MatrixUnit
from warpfold.targets.gpu.matrix_writer import write_matrix_access, write_matrix_op
from warpfold.targets.gpu.prepare import collective_key
from warpfold.targets.gpu.printing import printf_call
from warpfold.targets.gpu.text import Names, braced, comment


class KernelWriter(MaskingWriter):
    def __init__(
        self,
        function: gpu.FuncOp,
        dialect: Dialect,
        names: Names,
        callees: dict[str, str],
        *,
        entry: str,
        parameters: Sequence[Parameter],
        warp_size: int,
        control: Mapping[Operation, Varies],
        unit: MatrixUnit | None,
    ) -> None:
        """`control` is needed only by a dialect that has a `vote`."""
        super().__init__(function.body.entry, dialect, names, callees, control)
        self._function, self._unit = function, unit
        self._operations = list(function.walk())
        self._buffers: dict[Value, ArrayVariable] = {}
        #: The message of each assertion that reports to the status buffer.
        self.assertions: list[str] = []
        self._status = ArrayVariable(names.fresh("status"), i32, "global")
        inputs = function.body.arguments[: function.input_count]
        buffers = (x for x in inputs if isinstance(x.type, MemRefType))
        given = zip(buffers, (x for x in parameters if x.role == "buffer"), strict=False)
        self._restricted = {buffer for buffer, x in given if x.is_restricted}
        self.kernel = Kernel(
            entry,
            math.prod(function.known_block_size or ()),
            warp_size,
            [self._argument(x) for x in inputs],
            [self._buffer(x, "shared") for x in function.shared_buffers]
            + [self._buffer(x, "private") for x in function.private_buffers],
            frozenset(x.name for x in self._operations),
            unit.stage_bytes if unit else 0,
        )

    def _has(self, kinds: type | tuple[type, ...]) -> bool:
        return any(isinstance(x, kinds) for x in self._operations)

    def _argument(self, value: Value) -> ArrayVariable | Scalar:
        if isinstance(value.type, MemRefType):
            return self._buffer(value, "global")
        return Scalar(self.name(value, "argument"), value.element)

    def _buffer(self, value: Value, space: Space) -> ArrayVariable:
        users = [x for x in self._operations if isinstance(x, AccessOp) and x.base is value]
        is_written = space != "global" or any(x.writes for x in users)
        self._buffers[value] = ArrayVariable(
            self.name(value, "buffer" if space == "global" else space),
            value.element,
            space,
            value.type_as(MemRefType).shape[0],
            is_written,
            is_restricted=value in self._restricted,
            is_atomic=any(isinstance(x, AtomicOp) for x in users),
            is_coherent=space == "global" and is_written and self._has(AtomicOp),
            run=math.gcd(
                max(map(element_count, users), default=1),
                *(element_count(x) for x in users if x.writes),
            ),
        )
        return self._buffers[value]

    def write_kernel(self) -> list[str]:
        if self._has((*MASKED_OPS, MatrixOp)):
            self.mask_absent_lanes(self.kernel)
        self.block(self._function.body.entry)
        if self.assertions:
            self.kernel.arguments.append(self._status)
        return self.dialect.kernel(self.kernel, self.lines)

    def type_of(self, value: Value) -> str:
        if isinstance(value.type, VectorType):
            return self.dialect.vector_type(value.type)
        if isinstance(value.type, MatrixType):
            return self._matrices.type(value.type)
        return super().type_of(value)

    def write(self, operation: Operation) -> None:
        self._write_own(operation)

    @singledispatchmethod
    def _write_own(self, operation: Operation) -> None:
        super().write(operation)

    @_write_own.register
    def _id(self, operation: gpu.GridIdOp | gpu.SubgroupIdOp) -> None:
        axis = operation.dimension if isinstance(operation, gpu.GridIdOp) else "x"
        self.texts[operation.res] = self.dialect.id(operation.name, axis, self.kernel)

    # Memory.

    def _place(self, operation: AccessOp) -> Place:
        return Place(self._buffers[operation.base], *self.read(operation.indices))

    @_write_own.register
    def _low_address(self, operation: LowAddressOp) -> None:
        address = self.dialect.convert(self._buffers[operation.buffer].name, i64)
        self.texts[operation.result] = self.dialect.convert(address, i32)

    @_write_own.register
    def _separator(self, operation: SeparatorOp) -> None:
        self.lines.append(str(self.dialect.separator))

    @_write_own.register
    def _load(self, operation: memref.LoadOp) -> None:
        self.bind(operation.res, self.dialect.load(self._place(operation)))

    @_write_own.register
    def _store(self, operation: memref.StoreOp) -> None:
        self.lines += self.dialect.store(self._place(operation), self.texts[operation.value])

    @_write_own.register
    def _load_vector(self, operation: vector.LoadOp) -> None:
        type_ = operation.res.type_as(VectorType)
        self.bind(operation.res, self.dialect.load_vector(self._place(operation), type_))

    @_write_own.register
    def _store_vector(self, operation: vector.StoreOp) -> None:
        type_, text = operation.value.type_as(VectorType), self.texts[operation.value]
        self.lines += self.dialect.store_vector(self._place(operation), type_, text)

    @_write_own.register
    def _extract(self, operation: vector.ExtractOp) -> None:
        source, (position,) = operation.source, operation.static_position
        assert position is not None
        text = self.dialect.extract(self.texts[source], source.type_as(VectorType), position)
        self.texts[operation.res] = text

    @_write_own.register
    def _from_elements(self, operation: vector.FromElementsOp) -> None:
        type_ = operation.res.type_as(VectorType)
        self.bind(operation.res, self.dialect.from_elements(type_, self.read(operation.operands)))

    @contextmanager
    def _fenced(self, operation: AtomicOp) -> Iterator[None]:
        fence = self.dialect.fences.get(self._buffers[operation.base].space)
        self.lines += [fence] if fence and operation.releases else []
        yield
        self.lines += [fence] if fence and operation.acquires else []

    @_write_own.register
    def _atomic(self, operation: memref.AtomicRMWOp) -> None:
        place, value = self._place(operation), self.texts[operation.value]
        with self._fenced(operation):
            self.bind(operation.res, self.dialect.atomic(operation.kind, place, value))

    @_write_own.register
    def _atomic_loop(self, operation: memref.GenericAtomicRMWOp) -> None:
        place, (current,) = self._place(operation), operation.body.arguments
        with self._fenced(operation):
            if operation.is_load and self.dialect.has_atomic("load", operation.res.element):
                self.bind(operation.res, self.dialect.atomic("load", place, ""))
                return
            # This first read is only a guess, which the exchange checks.
            self.texts[current] = old = self.declare(operation.res, self.dialect.load(place), "old")
            with self.nested() as body:
                (new,) = self.read(self.block(operation.body.entry))
                self.lines += self.dialect.compare_exchange(
                    place, old, new, self.names.fresh("seen")
                )
            self.lines += self.dialect.endless_loop(body)

    # Reports.

    @_write_own.register
    def _assert(self, operation: cf.AssertOp) -> None:
        dialect, message, location = self.dialect, operation.message, operation.location
        if trap := dialect.trap(message, location):
            report = [trap]
        else:
            self.assertions.append(location.annotate(message) if location else message)
            place = Place(self._status, dialect.constant(0, i32))
            number = dialect.constant(len(self.assertions), i32)
            # One failure tends to cause others, so the first is kept.
            is_first = dialect.operation("cmpi.eq", i32, dialect.load(place), place.position)
            report = comment(message) + braced(f"if ({is_first})", dialect.store(place, number))
            # A thread that others will wait for has to go on.
            if not self._has((*MASKED_OPS, MatrixOp, gpu.BarrierOp)):
                report.append("return;")
        failed = dialect.operation("not", i1, self.texts[operation.condition])
        self.lines += braced(f"if ({failed})", report)

    @_write_own.register
    def _printf(self, operation: gpu.PrintfOp) -> None:
        if not self.dialect.has_printf:
            raise LoweringError(
                f"{self.dialect.name} cannot print from a kernel; store the values in an array, "
                "or use the simulator",
                operation.location,
            )
        self.lines.append(printf_call(operation, self.read(operation.operands), self.dialect))

    # Threads together.

    def _with_lanes(self, template: str, value: Value, *operands: str) -> str:
        return self.dialect.fill(template, value.element, *operands, lanes=self.lanes)

    @_write_own.register
    def _barrier(self, operation: gpu.BarrierOp) -> None:
        self.lines.append(self.dialect.barrier)

    @_write_own.register
    def _subgroup_barrier(self, operation: wf.SubgroupBarrierOp) -> None:
        template = str(self.dialect.subgroup_barrier)
        self.lines.append(self.dialect.fill(template, i32, lanes=self.lanes))

    @_write_own.register
    def _shuffle(self, operation: gpu.ShuffleOp) -> None:
        template, operands = self.dialect.shuffles[operation.mode], operation.operands[:2]
        self.bind(operation.res, self._with_lanes(template, operation.res, *self.read(operands)))

    @_write_own.register
    def _ballot(self, operation: wf.BallotOp) -> None:
        template, holds = str(self.dialect.ballot_of), self.texts[operation.predicate]
        self.bind(operation.res, self._with_lanes(template, operation.res, holds))

    @_write_own.register
    def _collective(self, operation: CollectiveOp) -> None:
        dialect, count = self.dialect, len(operation.results)
        if is_ballot(operation):
            mask = self._with_lanes(dialect.ballot, operation.result)
            name = self.name(operation.result, "active")
            self.lines.append(dialect.let(name, self.type_of(operation.result), mask))
            return
        for at, result in enumerate(operation.results):
            template = dialect.collective(collective_key(operation, result))
            assert template
            text = self._with_lanes(template, result, self.texts[operation.operands[at]])
            if isinstance(operation, wf.ScanOp) and operation.first:
                # Every lane must make the call, so it cannot be a side of the select.
                scanned = self.names.fresh("scanned")
                lane = dialect.id("gpu.lane_id", "x", self.kernel)
                self.lines.append(dialect.let(scanned, self.type_of(result), text))
                is_first = dialect.operation("cmpi.eq", i32, lane, dialect.constant(0, i32))
                first = self.texts[operation.operands[count + at]]
                text = dialect.operation("select", result.element, is_first, first, scanned)
            self.bind(result, text)

    # Warp matrices.

    @property
    def _matrices(self) -> MatrixUnit:
        assert self._unit
        return self._unit

    @_write_own.register
    def _access_matrix(self, operation: MatrixAccessOp) -> None:
        write_matrix_access(self, self._matrices, operation, self._place(operation))

    @_write_own.register
    def _matrix_op(self, operation: MatrixOp) -> None:
        write_matrix_op(self, self._matrices, operation)
