//! The room that nodes, pods, quotas and autoscalers leave for a rollout.
//!
//! All of it is arithmetic on what it is given: nothing here looks anything up, or knows of modes and edits. Each
//! module uses only those listed before it.

pub mod room;

pub mod groups;

pub mod placement;

pub mod skew;

pub mod topology;

pub mod blocker;

pub mod headroom;

pub mod devices;

pub mod rollout;

pub mod volumes;

pub mod quota;

pub mod pod_index;

pub mod neighbours;

pub mod tally;

pub mod node_info;

pub mod node_groups;

pub mod survey;

pub mod zones;

pub mod surveyor;

pub mod usage;

pub mod lingering;

pub mod karpenter;

pub mod growth;

pub mod bound;

pub mod trial;

pub mod scene;

pub mod outlook;
