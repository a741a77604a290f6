"""Programs that use IREE's runtime and know nothing of irscope: `app.py SCENARIO ARGUMENT...`."""

import ctypes
import os
import subprocess
import sys
import threading

import iree.runtime as runtime
import numpy as np

CONFIG = runtime.Config(os.environ.get("APP_DEVICE", "local-task"))
X = np.float32([1, 2, 3, 4])


def load(table=None, then=lambda: None):
    index = runtime.ParameterIndex()
    if table is None:
        index.load("weights.safetensors")
    else:
        index.add_buffer("table", table)
    provider = index.create_provider(scope="model")
    then()
    parameters = runtime.create_io_parameters_module(CONFIG.vm_instance, provider)
    with open("model.vmfb", "rb") as file:
        module = runtime.VmModule.copy_buffer(CONFIG.vm_instance, file.read())
    return runtime.load_vm_modules(parameters, module, config=CONFIG)[-1]


def decode(model, token):
    return model.decode(np.int64([token]))


def invoke(model, name, *references):
    """Call a function at the lower level, which also takes fences and plain buffers."""
    arguments, results = runtime.VmVariantList(len(references)), runtime.VmVariantList(1)
    for each in references:
        arguments.push_ref(each)
    model._context.vm_context.invoke(model.vm_module.lookup_function(name), arguments, results)
    return results.get_as_object(0, runtime.HalBufferView)


def generate(calls, bad_token=None):
    model = load()
    for call in range(1, int(calls) + 1):
        logits = decode(model, int(bad_token) if bad_token and call == 30 else call % 64)
    print(logits.to_host().tolist())


def pass_on():
    model = load()
    squares = model.square(model.square(X))
    kept = runtime.asdevicearray(CONFIG.device, X)
    for _ in range(3):
        invoke(model, "bump", kept._buffer_view, kept._buffer_view.get_buffer())
    model.square(kept)
    squares.to_host()[0] = 7
    model.square(squares)
    model.next(model.next(40))


def fences():
    model = load()
    x = runtime.asdevicearray(CONFIG.device, np.zeros(4, np.float32))
    semaphore = CONFIG.device.create_semaphore(0)
    at = [runtime.HalFence.create_at(semaphore, value) for value in (1, 2, 3)]
    negated = invoke(model, "negate$async", x._buffer_view, at[0], at[1])
    last = invoke(model, "negate$async", negated, at[1], at[2])
    x.to_host()[:] = X
    at[0].signal()
    at[2].wait()
    print(runtime.DeviceArray(CONFIG.device, last).to_host().tolist())


def contexts():
    first, second = load(), load(np.ones((64, 4), np.float32))
    for model, token in (first, 1), (second, 1), (first, 2):
        thread = threading.Thread(target=decode, args=(model, token))
        thread.start()
        thread.join()
    second.square(decode(first, 0))
    subprocess.run([sys.executable, __file__, "generate", "1"], check=True)


def change_weights():
    table = np.ones((64, 4), np.float32)
    decode(load(table, then=lambda: table.put(6, 9)), 1)


def wrong_shape():
    model = load()
    model.square(X)
    model.square(X[:3])


def everything():
    pass_on()
    fences()
    contexts()
    change_weights()
    generate(3)
    ctypes.string_at(0)


def overwrite(name):
    generate(1)
    with open(name, "ab") as file:
        file.write(b" ")


globals()[sys.argv[1]](*sys.argv[2:])
