"""The numbers of SPIR-V that compute shaders use, for both reading and writing."""

# Instructions, by the kinds of their operands. The last kind repeats. `number` is one word, `value`
# is a constant of the result's type, and a capitalised kind is one of ENUMS.
_INSTRUCTIONS = {
    "": "Nop=0 FunctionEnd=56 Return=253 Unreachable=255 NoLine=317",
    "type result": """
        Undef=1 ConstantTrue=41 ConstantFalse=42 ConstantNull=46 SpecConstantTrue=48
        SpecConstantFalse=49 FunctionParameter=55
    """,
    "text": "SourceContinued=2 SourceExtension=4 Extension=10 ModuleProcessed=330",
    "number number id text": "Source=3",
    "id text": "Name=5",
    "id number text": "MemberName=6",
    "result text": "String=7 ExtInstImport=11",
    "id number": "Line=8 SelectionMerge=247",
    "type result id GLSL id": "ExtInst=12",
    "AddressingModel MemoryModel": "MemoryModel=14",
    "ExecutionModel id text id": "EntryPoint=15",
    "id ExecutionMode number": "ExecutionMode=16 ExecutionModeId=331",
    "Capability": "Capability=17",
    "result": "TypeVoid=19 TypeBool=20 Label=248",
    "result number": "TypeInt=21 TypeFloat=22",
    "result id number": "TypeVector=23",
    "result id": """
        TypeArray=28 TypeRuntimeArray=29 TypeStruct=30 TypeFunction=33 TypeCooperativeMatrixKHR=4456
    """,
    "result StorageClass id": "TypePointer=32",
    "id StorageClass": "TypeForwardPointer=39",
    "type result value": "Constant=43 SpecConstant=50",
    "type result id": """
        ConstantComposite=44 SpecConstantComposite=51 FunctionCall=57 AccessChain=65
        InBoundsAccessChain=66 PtrAccessChain=67 InBoundsPtrAccessChain=70 VectorExtractDynamic=77
        VectorInsertDynamic=78 CompositeConstruct=80 CopyObject=83 ConvertFToU=109 ConvertFToS=110
        ConvertSToF=111 ConvertUToF=112 UConvert=113 SConvert=114 FConvert=115 QuantizeToF16=116
        ConvertPtrToU=117 ConvertUToPtr=120 Bitcast=124 SNegate=126 FNegate=127 IAdd=128 FAdd=129
        ISub=130 FSub=131 IMul=132 FMul=133 UDiv=134 SDiv=135 FDiv=136 UMod=137 SRem=138 SMod=139
        FRem=140 FMod=141 VectorTimesScalar=142 Dot=148 IAddCarry=149 ISubBorrow=150
        UMulExtended=151 SMulExtended=152 Any=154 All=155 IsNan=156 IsInf=157 LogicalEqual=164
        LogicalNotEqual=165 LogicalOr=166 LogicalAnd=167 LogicalNot=168 Select=169 IEqual=170
        INotEqual=171 UGreaterThan=172 SGreaterThan=173 UGreaterThanEqual=174 SGreaterThanEqual=175
        ULessThan=176 SLessThan=177 ULessThanEqual=178 SLessThanEqual=179 FOrdEqual=180
        FUnordEqual=181 FOrdNotEqual=182 FUnordNotEqual=183 FOrdLessThan=184 FUnordLessThan=185
        FOrdGreaterThan=186 FUnordGreaterThan=187 FOrdLessThanEqual=188 FUnordLessThanEqual=189
        FOrdGreaterThanEqual=190 FUnordGreaterThanEqual=191 ShiftRightLogical=194
        ShiftRightArithmetic=195 ShiftLeftLogical=196 BitwiseOr=197 BitwiseXor=198 BitwiseAnd=199
        Not=200 BitFieldInsert=201 BitFieldSExtract=202 BitFieldUExtract=203 BitReverse=204
        BitCount=205 AtomicLoad=227 AtomicExchange=229 AtomicCompareExchange=230
        AtomicIIncrement=232 AtomicIDecrement=233 AtomicIAdd=234 AtomicISub=235 AtomicSMin=236
        AtomicUMin=237 AtomicSMax=238 AtomicUMax=239 AtomicAnd=240 AtomicOr=241 AtomicXor=242
        Phi=245 SizeOf=321 GroupNonUniformElect=333 GroupNonUniformAll=334 GroupNonUniformAny=335
        GroupNonUniformAllEqual=336 GroupNonUniformBroadcast=337 GroupNonUniformBroadcastFirst=338
        GroupNonUniformBallot=339 GroupNonUniformInverseBallot=340
        GroupNonUniformBallotBitExtract=341 GroupNonUniformBallotFindLSB=343
        GroupNonUniformBallotFindMSB=344 GroupNonUniformShuffle=345 GroupNonUniformShuffleXor=346
        GroupNonUniformShuffleUp=347 GroupNonUniformShuffleDown=348 CopyLogical=400 PtrEqual=401
        PtrNotEqual=402 PtrDiff=403
    """,
    "type result number": "SpecConstantOp=52",
    "type result number id": "Function=54",
    "type result StorageClass id": "Variable=59",
    "type result id number": "Load=61 ArrayLength=68 CompositeExtract=81",
    "id id number": "Store=62 CopyMemory=63 LoopMerge=246 Switch=251",
    "id id id number": "CopyMemorySized=64 BranchConditional=250",
    "id Decoration number": "Decorate=71",
    "id number Decoration number": "MemberDecorate=72",
    "type result id id number": "VectorShuffle=79 CompositeInsert=82 SDot=4450 UDot=4451",
    "id": "ControlBarrier=224 MemoryBarrier=225 AtomicStore=228 Branch=249 ReturnValue=254",
    "type result id GroupOperation id": """
        GroupNonUniformBallotBitCount=342 GroupNonUniformIAdd=349 GroupNonUniformFAdd=350
        GroupNonUniformIMul=351 GroupNonUniformFMul=352 GroupNonUniformSMin=353
        GroupNonUniformUMin=354 GroupNonUniformFMin=355 GroupNonUniformSMax=356
        GroupNonUniformUMax=357 GroupNonUniformFMax=358 GroupNonUniformBitwiseAnd=359
        GroupNonUniformBitwiseOr=360 GroupNonUniformBitwiseXor=361 GroupNonUniformLogicalAnd=362
        GroupNonUniformLogicalOr=363 GroupNonUniformLogicalXor=364
    """,
    "type result id id id number": """
        CooperativeMatrixLoadKHR=4457 CooperativeMatrixMulAddKHR=4459
    """,
    "id id id id number": "CooperativeMatrixStoreKHR=4458",
}

_ENUMS = {
    "Capability": """
        Matrix=0 Shader=1 Float16=9 Float64=10 Int64=11 Int64Atomics=12 Int16=22 Int8=39
        GroupNonUniform=61 GroupNonUniformVote=62 GroupNonUniformArithmetic=63
        GroupNonUniformBallot=64 GroupNonUniformShuffle=65 GroupNonUniformShuffleRelative=66
        GroupNonUniformClustered=67 GroupNonUniformQuad=68 StorageBuffer16BitAccess=4433
        UniformAndStorageBuffer16BitAccess=4434 StoragePushConstant16=4435
        VariablePointersStorageBuffer=4441 VariablePointers=4442 StorageBuffer8BitAccess=4448
        UniformAndStorageBuffer8BitAccess=4449 StoragePushConstant8=4450 DenormPreserve=4464
        DenormFlushToZero=4465 SignedZeroInfNanPreserve=4466 RoundingModeRTE=4467
        RoundingModeRTZ=4468 VulkanMemoryModel=5345 VulkanMemoryModelDeviceScope=5346
        PhysicalStorageBufferAddresses=5347 DotProductInputAll=6016 DotProductInput4x8Bit=6017
        DotProductInput4x8BitPacked=6018 DotProduct=6019 CooperativeMatrixKHR=6022
    """,
    "AddressingModel": "Logical=0 PhysicalStorageBuffer64=5348",
    "MemoryModel": "GLSL450=1 Vulkan=3",
    "ExecutionModel": "GLCompute=5",
    "ExecutionMode": """
        LocalSize=17 LocalSizeId=38 DenormPreserve=4459 DenormFlushToZero=4460
        SignedZeroInfNanPreserve=4461 RoundingModeRTE=4462 RoundingModeRTZ=4463
    """,
    "StorageClass": """
        UniformConstant=0 Input=1 Uniform=2 Output=3 Workgroup=4 Private=6 Function=7 PushConstant=9
        StorageBuffer=12 PhysicalStorageBuffer=5349
    """,
    "Decoration": """
        RelaxedPrecision=0 SpecId=1 Block=2 BufferBlock=3 ArrayStride=6 BuiltIn=11 Restrict=19
        Aliased=20 Volatile=21 Coherent=23 NonWritable=24 NonReadable=25 Binding=33 DescriptorSet=34
        Offset=35 NoContraction=42 Alignment=44 NoSignedWrap=4469 NoUnsignedWrap=4470
        RestrictPointer=5355 AliasedPointer=5356
    """,
    "BuiltIn": """
        NumWorkgroups=24 WorkgroupSize=25 WorkgroupId=26 LocalInvocationId=27 GlobalInvocationId=28
        LocalInvocationIndex=29 SubgroupSize=36 NumSubgroups=38 SubgroupId=40
        SubgroupLocalInvocationId=41
    """,
    "GroupOperation": "Reduce=0 InclusiveScan=1 ExclusiveScan=2 ClusteredReduce=3",
    "GLSL": """
        Round=1 RoundEven=2 Trunc=3 FAbs=4 SAbs=5 FSign=6 SSign=7 Floor=8 Ceil=9 Fract=10 Sin=13
        Cos=14 Tan=15 Asin=16 Acos=17 Atan=18 Sinh=19 Cosh=20 Tanh=21 Asinh=22 Acosh=23 Atanh=24
        Atan2=25 Pow=26 Exp=27 Log=28 Exp2=29 Log2=30 Sqrt=31 InverseSqrt=32 Modf=35 ModfStruct=36
        FMin=37 UMin=38 SMin=39 FMax=40 UMax=41 SMax=42 FClamp=43 UClamp=44 SClamp=45 FMix=46 Fma=50
        Frexp=51 FrexpStruct=52 Ldexp=53 PackHalf2x16=58 PackDouble2x32=59 UnpackHalf2x16=62
        UnpackDouble2x32=65 FindILsb=73 FindSMsb=74 FindUMsb=75 NMin=79 NMax=80 NClamp=81
    """,
}


def _numbers(names: str) -> dict[str, int]:
    return {name: int(number) for name, number in (pair.split("=") for pair in names.split())}


MAGIC = 0x07230203
HEADER_WORDS = 5
ENUMS = {kind: _numbers(names) for kind, names in _ENUMS.items()}
OPCODES = {name: code for names in _INSTRUCTIONS.values() for name, code in _numbers(names).items()}
OPERAND_KINDS = {
    name: tuple(kinds.split()) for kinds, names in _INSTRUCTIONS.items() for name in _numbers(names)
}
