"""Writes TFLite files operator by operator, and runs them in LiteRT's interpreter."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from command import assert_matches, run


def table(name, /, **fields):
    """A table of the schema, with only fields that it has."""
    made = getattr(schema, name + "T")()
    for key, value in fields.items():
        assert hasattr(made, key), f"{name} has no field {key}"
        setattr(made, key, value)
    return made


def options(name, **fields):
    return table(name + "Options", **fields)


def type_number(dtype):
    return getattr(schema.TensorType, (dtype if isinstance(dtype, str) else np.dtype(dtype).name).upper())


@dataclass
class Fed:
    """An operand that is an input of the model. A plain array is a constant."""

    array: np.ndarray
    fields: dict = field(default_factory=dict)


@dataclass
class Stored:
    """A constant whose tensor has further fields."""

    array: np.ndarray
    fields: dict


@dataclass
class Variable:
    shape: tuple


@dataclass
class Tensor:
    index: int


class Subgraph:
    def __init__(self, model):
        self.model = model
        self.index = len(model.subgraphs)
        self.table = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.feeds = []
        model.subgraphs.append(self.table)

    def tensor(self, dtype, dims=(), **fields):
        index = len(self.table.tensors)
        fields = {"name": f"t{self.index}_{index}", "shape": list(dims), "type": type_number(dtype)} | fields
        self.table.tensors.append(table("Tensor", **fields))
        return Tensor(index)

    def add(self, operand):
        if isinstance(operand, Tensor):
            return operand
        if operand is None:
            return Tensor(-1)
        if isinstance(operand, Variable):
            return self.tensor("float32", operand.shape, isVariable=True)
        if isinstance(operand, Fed):
            made = self.tensor(operand.array.dtype, operand.array.shape, **operand.fields)
            self.table.inputs.append(made.index)
            self.feeds.append(operand.array)
            return made
        if not isinstance(operand, Stored):
            operand = Stored(np.asarray(operand, np.int32 if isinstance(operand, int | list) else None), {})
        self.model.buffers.append(table("Buffer", data=np.frombuffer(operand.array.tobytes(), np.uint8)))
        return self.tensor(
            operand.array.dtype, operand.array.shape, buffer=len(self.model.buffers) - 1, **operand.fields
        )

    def op(self, name, operands, settings=None, results=("float32",), **fields):
        """Adds a builtin or a custom operator. Each result is a type or a Tensor."""
        number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if number == schema.BuiltinOperator.CUSTOM else None
        self.model.operatorCodes.append(
            table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127), customCode=custom)
        )
        if name == "BROADCAST_TO":
            self.model.operatorCodes[-1].version = 2  # the first that LiteRT registers
        if settings is not None:
            kind = type(settings).__name__.removesuffix("T")
            union = "" if hasattr(schema.BuiltinOptions, kind) else "2"
            number = getattr(getattr(schema, f"BuiltinOptions{union}"), kind)
            fields |= {f"builtinOptions{union}": settings, f"builtinOptions{union}Type": number}
        inputs = [self.add(operand).index for operand in operands]
        outputs = [result if isinstance(result, Tensor) else self.tensor(result) for result in results]
        code = len(self.model.operatorCodes) - 1
        self.table.operators.append(
            table("Operator", opcodeIndex=code, inputs=inputs, outputs=[t.index for t in outputs], **fields)
        )
        return outputs

    def give(self, *tensors):
        self.table.outputs += [tensor.index for tensor in tensors]
        return self


class Model(Subgraph):
    """A model, and at the same time its primary subgraph."""

    def __init__(self):
        super().__init__(table("Model", version=3, operatorCodes=[], subgraphs=[], buffers=[table("Buffer")]))

    def subgraph(self):
        return Subgraph(self.model)

    def save(self, folder):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path = folder / "model.tflite"
        path.write_bytes(builder.Output())
        return path


def single(*operator, **fields):
    """A model of one operator."""
    model = Model()
    return model.give(*model.op(*operator, **fields))


def interpret(path, *runs, resolver=OpResolverType.BUILTIN_REF):
    """The outputs of each run, with state kept between them."""
    interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
    ports = interpreter.get_input_details()
    for port, array in zip(ports, runs[0], strict=True):
        interpreter.resize_tensor_input(port["index"], array.shape)
    interpreter.allocate_tensors()
    results = []
    for inputs in runs:
        for port, array in zip(ports, inputs, strict=True):
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        results.append([interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()])
    return results


def assert_like_litert(model, work, *arguments, **interpreter_options):
    path = model.save(work)
    assert_matches(run(path, model.feeds, work, *arguments), interpret(path, model.feeds, **interpreter_options)[0])
