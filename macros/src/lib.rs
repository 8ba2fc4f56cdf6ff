//! The proc macro that compiles Tinsel rules.

mod render;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use render::Rendered;
use std::path::{Path, PathBuf};
use tinsel_codegen::{Compiled, Diagnostics, Disk};

/// Compiles a description into `tables()`, `Exports`, `Hooks` and `hooks()`.
///
/// `target!("toy.tin")` reads a file, from the crate's folder or else from the library of shipped
/// descriptions. `target! { ... }` takes the description itself, whose includes are found in the same way.
/// The crate must depend on `tinsel-engine`. Editing any file that was read rebuilds it.
#[proc_macro]
pub fn target(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let folder = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let files = Disk::new().library(tinsel_rules::DIR);
    let output = match syn::parse::<syn::LitStr>(input.clone()) {
        Ok(path) => {
            let (own, shipped) = (folder.join(path.value()), Path::new(tinsel_rules::DIR).join(path.value()));
            let root = if !own.exists() && shipped.exists() { shipped } else { own };
            tinsel_codegen::compile(root, &files).map_err(|mistakes| errors(&mistakes, None, path.span()))
        }
        Err(_) => {
            let (rendered, source) = (Rendered::new(input), proc_macro::Span::call_site().file());
            let root = folder.join(Path::new(&source).file_name().unwrap_or("macro".as_ref()));
            tinsel_codegen::compile_text(root, &rendered.text, &files)
                .map_err(|mistakes| errors(&mistakes, Some(&rendered), Span::call_site()))
        }
    };
    output.map_or_else(|errors| errors, |compiled| items(&compiled)).into()
}

fn items(compiled: &Compiled) -> TokenStream {
    let (items, files) = (compiled.to_rust(), compiled.files.iter().map(|path| path.to_string_lossy()));
    quote! {
        #items
        // Tells cargo what was read.
        #(const _: &[u8] = ::core::include_bytes!(#files);)*
    }
}

/// A `compile_error!` for each mistake: at its tokens if it is among them, else with its own snippet.
fn errors(mistakes: &Diagnostics, inline: Option<&Rendered>, whole: Span) -> TokenStream {
    let each = mistakes.errors().iter().map(|mistake| {
        match inline.zip(mistake.range_in_root()).and_then(|(rendered, range)| rendered.tokens_at(range)) {
            Some(tokens) => syn::Error::new_spanned(tokens, mistake.message()),
            None => syn::Error::new(whole, mistakes.render_one(mistake, false).trim_start_matches("error: ")),
        }
    });
    each.map(syn::Error::into_compile_error).collect()
}
