"""The edges between dispatches are those of the source's own values."""

import re

import pytest

import irscope
from irscope.analysis.dispatch_folds import first_opened, fold_dispatches, inputs_by_row, outline
from irscope.analysis.dispatches import Binding, Flow, Launch
from irscope.analysis.reports import dataflow
from irscope.capture.records import FunctionCall
from irscope.importers.resource_usage import ResourceUsage
from irscope.support.origin import Origin

CHAIN = """
util.global private mutable @state = dense<1.0> : T
func.func @main(%x: T) -> T {
  %zero = arith.constant dense<0.0> : T
  %old = util.global.load @state : T
  %a = linalg.matmul ins(%x, %old : T, T) outs(%zero : T) -> T
  %b = linalg.matmul ins(%a, %a : T, T) outs(%zero : T) -> T
  %c = linalg.matmul ins(%b, %b : T, T) outs(%zero : T) -> T
  %d = linalg.matmul ins(%c, %c : T, T) outs(%zero : T) -> T
  %e = linalg.matmul ins(%d, %a : T, T) outs(%zero : T) -> T
  util.global.store %c, @state : T
  %f = linalg.matmul ins(%e, %e : T, T) outs(%zero : T) -> T
  return %f : T
}
""".replace("T", "tensor<16x16xf32>")


@pytest.fixture(scope="module")
def debugger():
    with irscope.open(CHAIN, ["16x16xf32=0"]) as debugger:
        debugger.run()
        debugger.call("main", "16x16xf32=1")
        yield debugger


def edges(dispatches, field):
    return {
        each["index"]: {index for binding in each["bindings"] for index in binding[field]}
        for each in dispatches
    }


def test_edges_follow_values_through_reused_bytes_and_from_call_to_call(debugger):
    dispatches = debugger.report("dispatches")["dispatches"]
    outputs = [b for each in dispatches[:6] for b in each["bindings"] if b["writes"]]
    assert [each["name"] for each in outputs] == ["%a", "%b", "%c", "%d", "%e", "%f"]
    assert len({(each["buffer"], each["offset"]) for each in outputs}) < 6, "bytes are reused"
    first = {0: set(), 1: {0}, 2: {1}, 3: {2}, 4: {0, 3}, 5: {4}}
    second = {index + 6: {each + 6 for each in sources} for index, sources in first.items()}
    writers = first | second | {6: {2}}
    assert edges(dispatches, "written_by") == writers
    readers = {index: {r for r, ws in writers.items() if index in ws} for index in writers}
    assert edges(dispatches, "read_by") == readers
    assert ["input0"] in [binding["sources"] for binding in dispatches[0]["bindings"]]
    assert outputs[-1]["result"] == "result0"


def test_a_dispatch_is_found_by_its_op_in_the_cursors_call(debugger):
    assert [each["index"] for each in debugger.dataflow("%e = linalg.matmul")] == [10]
    assert re.search(r"read +%a +← #0\n +write +%e +→ #5", debugger.execute("dataflow 4"))
    with pytest.raises(irscope.UsageError, match="no dispatch matches"):
        debugger.execute("dataflow %nothing")


def model(calls, layers):
    """Return a run in which each layer has five dispatches, and each reads the one before."""
    launches = []
    for index in range(calls * layers * 5):
        name = f"model.layers.{index // 5 % layers}.{'attention' if index % 5 < 3 else 'mlp'}"
        flow = Flow(f"%{index - 1}", written_by=(index - 1,) if index else (), is_complete=True)
        launches.append(
            Launch(
                *(index, "kernel", ResourceUsage("kernel"), (Origin("m", 1, 1, "", name),)),
                step=index // (layers * 5),
                bindings=(Binding(1, 0, 4, False, None),),
                flows=(flow,),
            )
        )
    return launches, [FunctionCall(n + 1, "decode", n, n) for n in range(calls)]


@pytest.mark.parametrize(("calls", "layers"), [(1, 1000), (40, 25), (1000, 1)])
def test_thousands_of_dispatches_fold_into_a_screen(calls, layers):
    launches, made = model(calls, layers)
    folds = fold_dispatches(launches, made)
    rows = [fold for fold, _ in outline(folds, first_opened(folds, 40))]
    assert 1 < len(rows) <= 40
    assert [launch for fold in rows for launch in fold.launches] == launches
    assert inputs_by_row(rows) == [set(), *({row} for row in range(len(rows) - 1))]


def test_the_dot_graph_has_a_cluster_for_each_layer_and_names_its_edges():
    text = "\n".join(dataflow.dot(*model(1, 2)))
    assert re.findall(r'd(\d+) -> d(\d+) \[label="%\1"', text) == [
        (str(index), str(index + 1)) for index in range(9)
    ]
    assert 'label="model.layers.1.mlp";' in text and text.count("{") == text.count("}")
