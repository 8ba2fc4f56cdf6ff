; Calls, recursion, arguments on the stack, arrays that are aligned, large or dynamic, and more values than registers.

define internal i32 @many(<32 x i32> %v, i32 %x, i32 %y) noinline #0 {
  %aligned = alloca [8 x i32], align 128, addrspace(5)
  %count = and i32 %x, 7
  %words = add i32 %count, 1
  %dynamic = alloca i32, i32 %words, addrspace(5)
  %last = getelementptr i32, ptr addrspace(5) %dynamic, i32 %count
  store volatile i32 %y, ptr addrspace(5) %last
  %slot = getelementptr i32, ptr addrspace(5) %aligned, i32 %count
  store volatile i32 %x, ptr addrspace(5) %slot
  %deep = call i32 @down(ptr addrspace(5) %slot, i32 %count)
  %kept = load volatile i32, ptr addrspace(5) %last
  %address = ptrtoint ptr addrspace(5) %aligned to i32
  %hidden = alloca i32, addrspace(5)
  store volatile i32 %address, ptr addrspace(5) %hidden
  %seen = load volatile i32, ptr addrspace(5) %hidden
  %misaligned = and i32 %seen, 127
  %all = call i32 @llvm.vector.reduce.xor.v32i32(<32 x i32> %v)
  %a = add i32 %deep, %kept
  %b = add i32 %a, %misaligned
  %c = add i32 %b, %all
  ret i32 %c
}

define internal i32 @down(ptr addrspace(5) %p, i32 %n) noinline #0 {
entry:
  %large = alloca [1500 x i32], addrspace(5)
  %old = load volatile i32, ptr addrspace(5) %p
  %done = icmp eq i32 %n, 0
  br i1 %done, label %end, label %more
more:
  %far = getelementptr i32, ptr addrspace(5) %large, i32 1400
  %new = mul i32 %old, 3
  store volatile i32 %new, ptr addrspace(5) %far
  %m = sub i32 %n, 1
  %below = call i32 @down(ptr addrspace(5) %far, i32 %m)
  %sum = add i32 %below, %old
  br label %end
end:
  %result = phi i32 [ %old, %entry ], [ %sum, %more ]
  ret i32 %result
}

define internal i32 @peek(ptr %p) noinline #0 {
  %value = load volatile i32, ptr %p
  ret i32 %value
}

define amdgpu_kernel void @main(ptr addrspace(1) %data) #0 {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %p = getelementptr [128 x i32], ptr addrspace(1) %data, i32 %id
  %q = getelementptr <32 x i32>, ptr addrspace(1) %p, i32 1
  %r = getelementptr <32 x i32>, ptr addrspace(1) %p, i32 2
  %own = alloca [1200 x i32], addrspace(5)
  %far = getelementptr i32, ptr addrspace(5) %own, i32 1100
  store volatile i32 %id, ptr addrspace(5) %far
  %u = load volatile <32 x i32>, ptr addrspace(1) %p, align 4
  %v = load volatile <32 x i32>, ptr addrspace(1) %q, align 4
  %w = load volatile <32 x i32>, ptr addrspace(1) %r, align 4
  %x = extractelement <32 x i32> %v, i32 3
  %called = call i32 @many(<32 x i32> %u, i32 %id, i32 %x)
  store volatile <32 x i32> %v, ptr addrspace(1) %p, align 4
  store volatile <32 x i32> %w, ptr addrspace(1) %q, align 4
  store volatile <32 x i32> %u, ptr addrspace(1) %r, align 4
  %flat = addrspacecast ptr addrspace(5) %far to ptr
  %again = call i32 @peek(ptr %flat)
  %total = add i32 %called, %again
  %s = getelementptr <32 x i32>, ptr addrspace(1) %p, i32 3
  store i32 %total, ptr addrspace(1) %s
  ret void
}

attributes #0 = { "amdgpu-waves-per-eu"="4" }
