//! The Rust items that both the macro and a build script give.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{format_ident, quote};
use tinsel_tables::{Export, HookSignature, Tables, ValueKind};

/// Whether `name` can be a field or a function, if need be as a raw identifier.
pub fn is_rust_name(name: &str) -> bool {
    name.bytes().all(crate::scan::is_letter)
        && name.starts_with(|first: char| !first.is_ascii_digit())
        && !["_", "self", "Self", "super", "crate"].contains(&name)
}

fn identifier(name: &str) -> Ident {
    Ident::new_raw(name, Span::call_site())
}

pub fn items(tables: &Tables, own_hooks: &[HookSignature]) -> TokenStream {
    let bytes = Literal::byte_string(&tables.to_bytes());
    let (exports, hooks) = (exports(tables), hooks(own_hooks));
    quote! {
        /// The tables of the description, decoded on first use.
        #[allow(dead_code)]
        pub fn tables() -> &'static ::tinsel_engine::tables::Tables {
            static TABLES: ::std::sync::LazyLock<::tinsel_engine::tables::Tables> = ::std::sync::LazyLock::new(|| {
                ::tinsel_engine::tables::Tables::from_bytes(#bytes).expect("the rule compiler and the engine are of one version")
            });
            &TABLES
        }
        #exports
        #hooks
    }
}

fn exports(tables: &Tables) -> TokenStream {
    let names: Vec<_> = tables.exports.iter().map(|(name, _)| name.as_str()).collect();
    let fields: Vec<_> = names.iter().map(|name| identifier(name)).collect();
    let places = 0..names.len();
    let docs = names.iter().map(|name| format!("`{name}` in the description."));
    let types = tables.exports.iter().map(|(_, export)| match export {
        Export::Opcode(_) => quote!(::tinsel_engine::tables::Opcode),
        Export::Feature(_) => quote!(::tinsel_engine::tables::FeatureId),
        Export::Bank(_) => quote!(::tinsel_engine::tables::BankId),
        Export::Class(_) => quote!(::tinsel_engine::tables::ClassId),
        Export::Register(_) => quote!(::tinsel_engine::tables::PhysReg),
        Export::SubReg(_) => quote!(::tinsel_engine::tables::SubReg),
        Export::Value(_) => quote!(::tinsel_engine::tables::ConditionId),
        Export::Set(_) => quote!(::tinsel_engine::tables::SetId),
        Export::Data(_) => quote!(::tinsel_engine::tables::DataId),
        Export::Int(_) => quote!(::core::primitive::i64),
    });
    quote! {
        /// What the description exports to Rust.
        #[derive(Clone, Copy, Debug)]
        #[allow(dead_code, non_snake_case)]
        pub struct Exports {
            #(#[doc = #docs] pub #fields: #types,)*
        }

        #[allow(dead_code, unused_variables)]
        impl Exports {
            /// Finds each export by name in `tables`, which may be those of an edited description.
            pub fn bind(tables: &::tinsel_engine::tables::Tables) -> ::core::result::Result<Exports, ::tinsel_engine::BindError> {
                ::core::result::Result::Ok(Exports { #(#fields: ::tinsel_engine::export(tables, #places, #names)?,)* })
            }
        }
    }
}

fn rust_type(kind: ValueKind) -> TokenStream {
    match kind {
        ValueKind::Int => quote!(::core::primitive::i64),
        ValueKind::Bool => quote!(::core::primitive::bool),
        ValueKind::Type => quote!(::tinsel_engine::tables::Ty),
        ValueKind::Reg => quote!(::tinsel_engine::mir::Reg),
        ValueKind::Text => quote!(&::core::primitive::str),
        ValueKind::Inst => quote!(::tinsel_engine::mir::InstId),
    }
}

fn value_kind(kind: ValueKind) -> TokenStream {
    let variant = format_ident!("{}", format!("{kind:?}"));
    quote!(::tinsel_engine::tables::ValueKind::#variant)
}

fn hooks(all: &[HookSignature]) -> TokenStream {
    let declarations = all.iter().map(|HookSignature { name, parameters, result }| {
        let (function, doc, result) = (identifier(name), format!("The hook `{name}`."), rust_type(*result));
        let names = (0..parameters.len()).map(|index| format_ident!("argument{index}"));
        let types = parameters.iter().copied().map(rust_type);
        quote! {
            #[doc = #doc]
            fn #function(cx: &mut ::tinsel_engine::Context<'_>, #(#names: #types),*) -> ::core::result::Result<#result, ::tinsel_engine::Refusal>;
        }
    });
    let entries = all.iter().map(|HookSignature { name, parameters, result }| {
        let (function, result) = (identifier(name), value_kind(*result));
        let kinds = parameters.iter().copied().map(value_kind);
        let values = parameters.iter().enumerate().map(|(index, kind)| match kind {
            ValueKind::Text => quote!(&tables.strings[arguments[#index] as usize]),
            _ => quote!(::tinsel_engine::HookValue::from_raw(arguments[#index])),
        });
        quote! {
            ::tinsel_engine::Hook {
                name: #name,
                parameters: &[#(#kinds),*],
                result: #result,
                call: |cx, arguments| {
                    let tables = cx.tables;
                    H::#function(cx, #(#values),*).map(::tinsel_engine::HookValue::into_raw)
                },
            }
        }
    });
    quote! {
        /// The Rust functions that the description declares with `extern fn`, less those of libraries that it includes.
        #[allow(dead_code, non_snake_case, clippy::too_many_arguments, clippy::wrong_self_convention)]
        pub trait Hooks {
            #(#declarations)*
        }

        /// The functions of `H`, as the engine takes them.
        #[allow(dead_code, unused_variables, clippy::extra_unused_type_parameters)]
        pub fn hooks<H: Hooks>() -> ::std::vec::Vec<::tinsel_engine::Hook> {
            ::std::vec![#(#entries),*]
        }
    }
}
