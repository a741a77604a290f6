// A language model in small: a table of embeddings among its weights, and a sum as its memory.
util.global private @table = #flow.parameter.named<"model"::"table"> : tensor<64x4xf32>
util.global private mutable @memory = dense<0.0> : tensor<4xf32>

func.func @decode(%token: tensor<1xi64>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %table = util.global.load @table : tensor<64x4xf32>
  %old = util.global.load @memory : tensor<4xf32>
  %new = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%old : tensor<4xf32>) {
  ^bb0(%sum: f32):
    %id = tensor.extract %token[%c0] : tensor<1xi64>
    %row = arith.index_cast %id : i64 to index
    %column = linalg.index 0 : index
    %weight = tensor.extract %table[%row, %column] : tensor<64x4xf32>
    %more = arith.addf %sum, %weight : f32
    linalg.yield %more : f32
  } -> tensor<4xf32>
  util.global.store %new, @memory : tensor<4xf32>
  %twice = arith.addf %new, %new : tensor<4xf32>
  return %twice : tensor<4xf32>
}

func.func @square(%x: tensor<4xf32>) -> tensor<4xf32> {
  %square = arith.mulf %x, %x : tensor<4xf32>
  return %square : tensor<4xf32>
}

func.func @bump(%x: tensor<4xf32>, %storage: !hal.buffer {iree.abi.output = 0 : index})
    -> tensor<4xf32> {
  %one = arith.constant dense<1.0> : tensor<4xf32>
  %more = arith.addf %x, %one : tensor<4xf32>
  return %more : tensor<4xf32>
}

util.func public @negate$async(%view: !hal.buffer_view, %wait: !hal.fence, %done: !hal.fence)
    -> !hal.buffer_view attributes {iree.abi.stub} {
  %x = hal.tensor.import wait(%wait) => %view : !hal.buffer_view -> tensor<4xf32>
  %minus = arith.negf %x : tensor<4xf32>
  %ready = hal.tensor.barrier join(%minus : tensor<4xf32>) => %done : !hal.fence
  %result = hal.tensor.export %ready : tensor<4xf32> -> !hal.buffer_view
  util.return %result : !hal.buffer_view
}

func.func @next(%n: i32) -> i32 {
  %one = arith.constant 1 : i32
  %next = arith.addi %n, %one : i32
  return %next : i32
}
