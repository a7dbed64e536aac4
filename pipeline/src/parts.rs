//! Dividing a group's members into parts that each fit the model's window.

use std::ops::Range;

/// The most members in one part, which keeps a template's loop within its limit on steps.
pub(crate) const MAX_MEMBERS: usize = 20_000;
/// The most JSON in one part, which is held in memory while its intent is made.
pub(crate) const MAX_BYTES: usize = 8 << 20;

/// What a row, or a part's answer, adds to a part.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    /// In the intent.
    pub(crate) weight: u32,
    /// As JSON.
    pub(crate) bytes: u32,
    /// A hash of what it adds.
    pub(crate) hash: u32,
}

/// Parts of at most `room` in weight, though none but the last has fewer than `least` members.
///
/// A full part ends at the member with the lowest hash in its last third. So where a part ends depends on the members
/// there and not on those before, and a changed row moves few other rows to another part.
pub(crate) fn divide(members: &[Member], room: usize, least: usize) -> Vec<Range<usize>> {
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(rest @ [_, ..]) = members.get(start..) {
        let (mut weight, mut bytes) = (0, 0);
        let fitting = rest.iter().take(MAX_MEMBERS).take_while(|member| {
            (weight, bytes) = (weight + member.weight as usize, bytes + member.bytes as usize);
            weight <= room && bytes <= MAX_BYTES
        });
        let most = fitting.count().max(least).min(rest.len());
        let lengths = ((most * 2).div_ceil(3).max(least)..=most).rev().filter(|_| most < rest.len());
        let length = lengths.min_by_key(|length| rest[length - 1].hash).unwrap_or(most);
        parts.push(start..start + length);
        start += length;
    }
    parts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_member_is_in_one_part_that_fits(
            sizes in prop::collection::vec((0..60u32, any::<u32>()), 0..200), room in 0..200usize, least in 1..3usize,
        ) {
            let members = Vec::from_iter(sizes.into_iter().map(|(weight, hash)| Member { weight, bytes: 1, hash }));
            let parts = divide(&members, room, least);
            prop_assert!(parts.iter().cloned().flatten().eq(0..members.len()));
            for part in parts {
                let weight: u32 = members[part.clone()].iter().map(|member| member.weight).sum();
                prop_assert!(weight as usize <= room || part.len() <= least);
                prop_assert!(part.len() >= least || part.end == members.len());
            }
        }
    }

    #[test]
    fn a_member_that_grows_changes_few_parts() {
        let hash = |place: u32| convoke_domain::Fingerprint::of(&place).as_bytes()[0].into();
        let mut members =
            Vec::from_iter((0..5_000).map(|place| Member { weight: 10, bytes: 1, hash: hash(place) }));
        let before = divide(&members, 1_000, 1);
        members[3].weight = 40;
        let moved = divide(&members, 1_000, 1).into_iter().filter(|part| !before.contains(part)).count();
        assert!(before.len() >= 50 && moved <= 3, "{moved} of {}", before.len());
    }
}
