//! A query's parameters, borrowed.

use rusqlite::types::ValueRef;

pub(crate) type Params<'a> = &'a [ValueRef<'a>];

macro_rules! params {
    ($($param:expr),* $(,)?) => {
        &[$($crate::params::Param::value(&$param)),*]
    };
}
pub(crate) use params;

/// The same as an array, for [`Connection::insert_all`](crate::connection::Connection::insert_all).
macro_rules! row {
    ($($param:expr),* $(,)?) => {
        [$($crate::params::Param::value(&$param)),*]
    };
}
pub(crate) use row;

pub(crate) trait Param {
    fn value(&self) -> ValueRef<'_>;
}

impl Param for i64 {
    fn value(&self) -> ValueRef<'_> {
        ValueRef::Integer(*self)
    }
}

impl Param for u32 {
    fn value(&self) -> ValueRef<'_> {
        ValueRef::Integer((*self).into())
    }
}

impl Param for bool {
    fn value(&self) -> ValueRef<'_> {
        ValueRef::Integer((*self).into())
    }
}

impl Param for str {
    fn value(&self) -> ValueRef<'_> {
        ValueRef::Text(self.as_bytes())
    }
}

impl Param for String {
    fn value(&self) -> ValueRef<'_> {
        self.as_str().value()
    }
}

impl<const N: usize> Param for [u8; N] {
    fn value(&self) -> ValueRef<'_> {
        ValueRef::Blob(self)
    }
}

impl<T: Param> Param for Option<T> {
    fn value(&self) -> ValueRef<'_> {
        self.as_ref().map_or(ValueRef::Null, T::value)
    }
}

impl<T: Param + ?Sized> Param for &T {
    fn value(&self) -> ValueRef<'_> {
        T::value(self)
    }
}

impl Param for [u8] {
    fn value(&self) -> ValueRef<'_> {
        ValueRef::Blob(self)
    }
}
