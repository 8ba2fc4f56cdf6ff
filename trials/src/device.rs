//! A code object in the simulator.

use crate::Error;
use tinsel::engine::Target;
use tinsel::run::{Argument, CodeObject, Dispatch, Kernel, Runner};

/// Far more than any group here needs. It ends a loop that wrong code never leaves.
const STEPS_OF_GROUP: u64 = 4_000_000;

pub struct Device<'t> {
    runner: Runner<'t>,
    object: CodeObject,
}

impl<'t> Device<'t> {
    pub fn load(target: &'t dyn Target, object: &[u8]) -> Result<Device<'t>, Error> {
        Ok(Device { runner: Runner::new(target.engine().tables()), object: CodeObject::load(object)? })
    }

    /// Runs `groups` groups of `size` work-items, and gives how many instructions that took.
    pub fn run(
        &mut self,
        kernel: &str,
        groups: u32,
        size: u32,
        arguments: &mut [Argument],
    ) -> Result<u64, Error> {
        let step_limit = STEPS_OF_GROUP * u64::from(groups);
        let dispatch = Dispatch {
            step_limit,
            dynamic_stack: 8 << 10,
            ..Dispatch::new(kernel, [groups, 1, 1], [size, 1, 1])
        };
        self.dispatch(&dispatch, arguments)
    }

    /// Gives how many instructions ran.
    pub fn dispatch(&mut self, dispatch: &Dispatch, arguments: &mut [Argument]) -> Result<u64, Error> {
        Ok(self.runner.run(&self.object, dispatch, arguments)?.instructions)
    }

    pub fn kernels(&self) -> &[Kernel] {
        self.object.kernels()
    }
}
