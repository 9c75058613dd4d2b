//! Payment card numbers, plain or in groups.

use super::text::{Found, Text, Verdict, is_alphanumeric, is_digit};

const LONGEST: usize = 19;

/// As they are printed on cards. The first that makes a valid number counts.
const GROUPINGS: [&[usize]; 4] = [&[4, 4, 4, 4], &[4, 6, 5], &[4, 6, 4], &[4, 4, 4, 4, 3]];

pub(super) fn find(text: Text, start: usize) -> Verdict {
    let fraction = matches!(text.before(start), [.., b'0'..=b'9', b'.']);
    if fraction || !text.starts_word(start) {
        return Ok(None);
    }
    match text.run(start, LONGEST, is_digit)?.len() {
        4 => {
            for grouping in GROUPINGS {
                if let Some(found) = grouped(text, start, grouping)? {
                    return Ok(Some(found));
                }
            }
            Ok(None)
        }
        length => grouped(text, start, &[length]),
    }
}

fn grouped(text: Text, start: usize, grouping: &[usize]) -> Verdict {
    let mut groups = Vec::new();
    let mut end = start;
    for &length in grouping {
        if end > start {
            if !matches!(text.at(end)?, b' ' | b'-') {
                return Ok(None);
            }
            end += 1;
        }
        let group = text.run(end, length + 1, is_digit)?;
        if group.len() != length {
            return Ok(None);
        }
        groups.push(group);
        end += length;
    }
    let digits = groups.concat();
    if !is_issued(&digits) || !passes_luhn(&digits) || counts_up(&groups) {
        return Ok(None);
    }
    let next = text.at(end)?;
    let goes_on = is_alphanumeric(next) || next == b'.' && is_digit(text.at(end + 1)?);
    Ok((!goes_on).then_some(Found { kind: "card", start, end, tail: None }))
}

fn value(digits: &[u8]) -> u32 {
    digits.iter().take(4).fold(0, |value, digit| value * 10 + u32::from(digit - b'0'))
}

/// No issuer's numbers start with 1, as timestamps do until 2033.
fn is_issued(digits: &[u8]) -> bool {
    matches!(
        (value(digits), digits.len()),
        (4000..=4999, 13 | 16 | 19) // Visa
            | (2221..=2720 | 5100..=5599, 16) // Mastercard
            | (3400..=3499 | 3700..=3799, 15) // American Express
            | (3000..=3059 | 3600..=3699 | 3800..=3999, 14 | 16) // Diners Club
            | (3528..=3589, 16) // JCB
            | (6011 | 6200..=6299 | 6440..=6599, 16 | 19) // Discover and UnionPay
    )
}

fn passes_luhn(digits: &[u8]) -> bool {
    let weigh = |(index, digit): (usize, &u8)| {
        let product = usize::from(digit - b'0') * (1 + index % 2);
        product / 10 + product % 10
    };
    digits.iter().rev().enumerate().map(weigh).sum::<usize>() % 10 == 0
}

/// One in ten such rows of `seq -s ' '` would pass for a card.
fn counts_up(groups: &[&[u8]]) -> bool {
    groups.len() > 1 && groups.windows(2).all(|pair| value(pair[0]) + 1 == value(pair[1]))
}
