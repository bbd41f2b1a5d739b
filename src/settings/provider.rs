pub(super) use crate::model::provider::PROVIDERS;
