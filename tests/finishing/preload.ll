; Writes its arguments one after another. The last of those marked `inreg` finds no room.
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @main(ptr addrspace(1) inreg %out, i8 inreg %a, i16 inreg %b, i64 inreg %c, <2 x half> inreg %d, <2 x i32> inreg %e, <4 x i32> inreg %f, i32 %g) #0 {
  %to.a = getelementptr i8, ptr addrspace(1) %out, i64 0
  store i8 %a, ptr addrspace(1) %to.a, align 1
  %to.b = getelementptr i8, ptr addrspace(1) %out, i64 1
  store i16 %b, ptr addrspace(1) %to.b, align 1
  %to.c = getelementptr i8, ptr addrspace(1) %out, i64 3
  store i64 %c, ptr addrspace(1) %to.c, align 1
  %to.d = getelementptr i8, ptr addrspace(1) %out, i64 11
  store <2 x half> %d, ptr addrspace(1) %to.d, align 1
  %to.e = getelementptr i8, ptr addrspace(1) %out, i64 15
  store <2 x i32> %e, ptr addrspace(1) %to.e, align 1
  %to.f = getelementptr i8, ptr addrspace(1) %out, i64 23
  store <4 x i32> %f, ptr addrspace(1) %to.f, align 1
  %to.g = getelementptr i8, ptr addrspace(1) %out, i64 39
  store i32 %g, ptr addrspace(1) %to.g, align 1
  ret void
}

attributes #0 = { "amdgpu-no-dispatch-ptr" "amdgpu-no-queue-ptr" "amdgpu-no-implicitarg-ptr" "amdgpu-no-dispatch-id" "amdgpu-no-lds-kernel-id" }
