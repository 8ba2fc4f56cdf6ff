; LDS, a barrier, a table of constants, a variable, an atomic, a loop and a division.

@shared = internal addrspace(3) global [64 x i32] poison
@table = internal addrspace(4) constant [4 x i32] [i32 3, i32 5, i32 7, i32 11]
@total = protected addrspace(1) global i32 0

define amdgpu_kernel void @main(ptr addrspace(1) noalias %words, i16 %rounds, <3 x float> %unused) #0 {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %word = getelementptr i32, ptr addrspace(1) %words, i32 %id
  %own = getelementptr i32, ptr addrspace(3) @shared, i32 %id
  %start = load i32, ptr addrspace(1) %word
  br label %round

round:
  %done = phi i16 [0, %entry], [%next, %round]
  %value = phi i32 [%start, %entry], [%quotient, %round]
  store i32 %value, ptr addrspace(3) %own
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  %mirror = xor i32 %id, 63
  %theirs = getelementptr i32, ptr addrspace(3) @shared, i32 %mirror
  %seen = load i32, ptr addrspace(3) %theirs
  %low = and i32 %seen, 3
  %entry.at = getelementptr i32, ptr addrspace(4) @table, i32 %low
  %divisor = load i32, ptr addrspace(4) %entry.at
  %quotient = udiv i32 %seen, %divisor
  %next = add i16 %done, 1
  %again = icmp ult i16 %next, %rounds
  br i1 %again, label %round, label %end

end:
  %before = atomicrmw xchg ptr addrspace(1) @total, i32 %quotient acq_rel
  store i32 %before, ptr addrspace(1) %word
  ret void
}

declare i32 @llvm.amdgcn.workitem.id.x()
declare void @llvm.amdgcn.s.barrier()

attributes #0 = { "amdgpu-flat-work-group-size"="64,64" "amdgpu-no-heap-ptr" "uniform-work-group-size"="true" }
