//! Runs programs on the host, as they were written: nothing optimizes them.

use super::Program;
use super::layout::{self, GROUP_SIZE, GROUPS, OUTPUT_BYTES, TABLE_BYTES};
use crate::Error;
use crate::tools::Folder;

/// All that tells the host's text from the GPU's.
const CHANGES: [(&str, &str); 11] = [
    (", addrspace(5)", ""),
    (" addrspace(1)", ""),
    (" addrspace(3)", ""),
    (" addrspace(4)", ""),
    (" addrspace(5)", ""),
    ("addrspacecast", "bitcast"),
    ("amdgpu_kernel ", ""),
    (" inreg ", " "),
    ("llvm.amdgcn.workitem.id.x", "host_lane"),
    ("llvm.amdgcn.workgroup.id.x", "host_group"),
    ("llvm.amdgcn.s.barrier", "host_barrier"),
];

/// The output of each program.
pub fn run(programs: &[Program], folder: &Folder) -> Result<Vec<Vec<u8>>, Error> {
    let text: String = programs.iter().map(Program::text).collect();
    let text = CHANGES.iter().fold(text, |text, (gpu, host)| text.replace(gpu, host));
    let list: String = programs.iter().map(|program| format!("ptr @{}, ", program.name())).collect();
    let rest = format!(
        "declare i32 @host_lane()\ndeclare i32 @host_group()\ndeclare void @host_barrier()
@kernels = constant [{} x ptr] [{list}ptr null]\n",
        programs.len() + 1
    );
    folder.write("host.ll", text + &rest)?;
    folder.write("host.c", include_str!("host.c"))?;
    let tables = programs.iter().map(|program| layout::table(program.seed));
    folder.write(
        "inputs",
        tables.flat_map(|table| [table.clone(), layout::first_output(&table)]).collect::<Vec<_>>().concat(),
    )?;

    // llc's x86 back end crashes on some vector operations, such as `canonicalize`.
    folder.run("opt-22 -passes=scalarizer host.ll -o host.bc")?;
    folder.run("llc-22 -O0 -relocation-model=pic host.bc -filetype=obj -o host.o")?;
    folder.run(&format!(
        "cc host.c host.o -o host -pthread -lm -DGROUP_SIZE={GROUP_SIZE} -DGROUPS={GROUPS} \
         -DTABLE_BYTES={TABLE_BYTES} -DOUTPUT_BYTES={OUTPUT_BYTES}"
    ))?;
    Ok(folder.run("./host")?.chunks(OUTPUT_BYTES as usize).map(<[u8]>::to_vec).collect())
}
