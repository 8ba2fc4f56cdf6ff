; A kernel of 100 instructions. It finds edges with Sobel's filter, colours them by direction, and fades what was there.
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @edges(ptr addrspace(1) noalias %in, ptr addrspace(1) noalias %out, ptr addrspace(1) noalias %curve, i32 %width, i32 %height, i32 %terms) #0 {
entry:
  %group.x = call i32 @llvm.amdgcn.workgroup.id.x()
  %group.y = call i32 @llvm.amdgcn.workgroup.id.y()
  %item.x = call i32 @llvm.amdgcn.workitem.id.x()
  %item.y = call i32 @llvm.amdgcn.workitem.id.y()
  %first.x = shl i32 %group.x, 4
  %first.y = shl i32 %group.y, 4
  %x = add i32 %first.x, %item.x
  %y = add i32 %first.y, %item.y
  %left = add i32 %x, -1
  %above = add i32 %y, -1
  %columns = add nsw i32 %width, -2
  %rows = add nsw i32 %height, -2
  %inside.x = icmp ult i32 %left, %columns
  %inside.y = icmp ult i32 %above, %rows
  %inside = and i1 %inside.x, %inside.y
  br i1 %inside, label %filter, label %done

filter:
  %top = mul nsw i32 %above, %width
  %top.start = add nsw i32 %top, %left
  %top.index = sext i32 %top.start to i64
  %top.at0 = getelementptr inbounds float, ptr addrspace(1) %in, i64 %top.index
  %top0 = load float, ptr addrspace(1) %top.at0, align 4
  %top.at1 = getelementptr inbounds i8, ptr addrspace(1) %top.at0, i64 4
  %top1 = load float, ptr addrspace(1) %top.at1, align 4
  %top.at2 = getelementptr inbounds i8, ptr addrspace(1) %top.at0, i64 8
  %top2 = load float, ptr addrspace(1) %top.at2, align 4
  %middle = add nsw i32 %top, %width
  %middle.start = add nsw i32 %middle, %left
  %middle.index = sext i32 %middle.start to i64
  %middle.at0 = getelementptr inbounds float, ptr addrspace(1) %in, i64 %middle.index
  %middle0 = load float, ptr addrspace(1) %middle.at0, align 4
  %middle.at2 = getelementptr inbounds i8, ptr addrspace(1) %middle.at0, i64 8
  %middle2 = load float, ptr addrspace(1) %middle.at2, align 4
  %bottom = add nsw i32 %middle, %width
  %bottom.start = add nsw i32 %bottom, %left
  %bottom.index = sext i32 %bottom.start to i64
  %bottom.at0 = getelementptr inbounds float, ptr addrspace(1) %in, i64 %bottom.index
  %bottom0 = load float, ptr addrspace(1) %bottom.at0, align 4
  %bottom.at1 = getelementptr inbounds i8, ptr addrspace(1) %bottom.at0, i64 4
  %bottom1 = load float, ptr addrspace(1) %bottom.at1, align 4
  %bottom.at2 = getelementptr inbounds i8, ptr addrspace(1) %bottom.at0, i64 8
  %bottom2 = load float, ptr addrspace(1) %bottom.at2, align 4
  %east.part = call float @llvm.fmuladd.f32(float %middle2, float 2.0, float %top2)
  %east = fadd float %east.part, %bottom2
  %west.part = call float @llvm.fmuladd.f32(float %middle0, float 2.0, float %top0)
  %west = fadd float %west.part, %bottom0
  %south.part = call float @llvm.fmuladd.f32(float %bottom1, float 2.0, float %bottom0)
  %south = fadd float %south.part, %bottom2
  %north.part = call float @llvm.fmuladd.f32(float %top1, float 2.0, float %top0)
  %north = fadd float %north.part, %top2
  %dx = fsub float %east, %west
  %dy = fsub float %south, %north
  %dy.squared = fmul float %dy, %dy
  %squared = call float @llvm.fmuladd.f32(float %dx, float %dx, float %dy.squared)
  %slope = call afn float @llvm.sqrt.f32(float %squared)
  %has.terms = icmp sgt i32 %terms, 0
  br i1 %has.terms, label %horner, label %shade

horner:
  %term = phi i32 [ 0, %filter ], [ %next, %horner ]
  %so.far = phi float [ 0.0, %filter ], [ %sum, %horner ]
  %term.index = zext nneg i32 %term to i64
  %term.at = getelementptr inbounds float, ptr addrspace(1) %curve, i64 %term.index
  %coefficient = load float, ptr addrspace(1) %term.at, align 4
  %sum = call float @llvm.fmuladd.f32(float %so.far, float %slope, float %coefficient)
  %next = add nuw nsw i32 %term, 1
  %is.last = icmp eq i32 %next, %terms
  br i1 %is.last, label %shade, label %horner

shade:
  %strength = phi float [ %slope, %filter ], [ %sum, %horner ]
  %size = call float @llvm.fabs.f32(float %strength)
  %is.edge = fcmp ogt float %size, 6.25e-02
  br i1 %is.edge, label %colour, label %write

colour:
  %dx.size = call float @llvm.fabs.f32(float %dx)
  %dy.size = call float @llvm.fabs.f32(float %dy)
  %total = fadd float %dx.size, %dy.size
  %share = fdiv float %dx.size, %total
  %capped = call float @llvm.minnum.f32(float %size, float 1.0)
  %level = fmul float %capped, 255.0
  %red.level = fmul float %level, %share
  %green.level = fsub float %level, %red.level
  %red = fptoui float %red.level to i32
  %green = fptoui float %green.level to i32
  %alpha = fptoui float %level to i32
  %is.rising = fcmp ogt float %dx, 0.0
  %blue.bits = select i1 %is.rising, i32 16711680, i32 0
  %green.bits = shl i32 %green, 8
  %alpha.bits = shl i32 %alpha, 24
  %low = or i32 %green.bits, %red
  %high = or i32 %alpha.bits, %blue.bits
  %coloured = or i32 %high, %low
  br label %write

write:
  %pixel = phi i32 [ 0, %shade ], [ %coloured, %colour ]
  %place = add nsw i32 %middle, %x
  %place.index = sext i32 %place to i64
  %place.at = getelementptr inbounds i32, ptr addrspace(1) %out, i64 %place.index
  %old = load i32, ptr addrspace(1) %place.at, align 4
  %old.half = lshr i32 %old, 1
  %faded = and i32 %old.half, 2139062143
  %is.blank = icmp eq i32 %pixel, 0
  %new = select i1 %is.blank, i32 %faded, i32 %pixel
  store i32 %new, ptr addrspace(1) %place.at, align 4
  br label %done

done:
  ret void
}

declare i32 @llvm.amdgcn.workgroup.id.x()
declare i32 @llvm.amdgcn.workgroup.id.y()
declare i32 @llvm.amdgcn.workitem.id.x()
declare i32 @llvm.amdgcn.workitem.id.y()
declare float @llvm.fabs.f32(float)
declare float @llvm.fmuladd.f32(float, float, float)
declare float @llvm.minnum.f32(float, float)
declare float @llvm.sqrt.f32(float)

attributes #0 = { "amdgpu-flat-work-group-size"="256,256" }
