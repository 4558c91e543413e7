use std::cmp::Ordering;

use orrery_core::identity::{ID, Naming, id_to_text, text_to_id};
use orrery_core::partition::{hash_v1, hash_v2};
use orrery_core::value::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn number() -> impl Strategy<Value = Value> {
    let near_a_limit =
        (prop::sample::select(vec![0i64, 1 << 24, 1 << 53, i64::MAX - 3, -(1 << 53), i64::MIN + 3]), -3i64..=3)
            .prop_map(|(limit, offset)| limit + offset);
    prop_oneof![
        any::<i8>().prop_map(Value::I8),
        any::<i16>().prop_map(Value::I16),
        any::<i32>().prop_map(Value::I32),
        near_a_limit.clone().prop_map(Value::I64),
        near_a_limit.clone().prop_map(|number| Value::F64(number as f64)),
        near_a_limit.clone().prop_map(|number| Value::F32(number as f32)),
        near_a_limit.clone().prop_map(|number| Value::BigInt(number.into())),
        (near_a_limit, -9i64..=9)
            .prop_map(|(number, tenths)| Value::Decimal(BigDecimal::new(BigInt::from(number) * 10 + tenths, 1))),
        (-30i64..30).prop_map(|tenths| Value::F64(tenths as f64 / 10.0)),
        (-30i64..30, prop::sample::select(vec![-400, 0, 1, 400]))
            .prop_map(|(digits, scale)| Value::Decimal(BigDecimal::new(digits.into(), scale))),
        (0u128..30, any::<bool>()).prop_map(|(tenths, negative)| Value::Decimal128(
            (u128::from(negative) << 127 | 6175 << 113 | tenths).to_le_bytes()
        )),
        any::<f64>().prop_map(Value::F64),
    ]
}

fn value() -> impl Strategy<Value = Value> {
    let atom = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::Bool),
        number(),
        "[~a(),/\0é]{0,6}|~{1,2}int\\([0-9]{1,2}\\)".prop_map(Value::from),
        prop::collection::vec(0u8..3, 0..4).prop_map(Value::Bytes),
        any::<i64>().prop_map(|millis| Instant::from_millis(millis).into()),
        (-(1i64 << 57)..1 << 57).prop_map(|ticks| Instant::from_ticks(ticks).into()),
        any::<[u8; 16]>().prop_map(Value::Uuid),
        any::<[u8; 12]>().prop_map(Value::ObjectId),
    ];
    atom.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::Sequence),
            prop::collection::vec(("[a~]{0,2}", inner.clone()), 0..4)
                .prop_map(|fields| Value::Record(fields.into_iter().collect())),
            (prop::sample::select(Tag::ALL), inner).prop_map(|(tag, value)| Value::tagged(tag, value)),
        ]
    })
}

fn exact(number: &Value) -> BigDecimal {
    match number {
        Value::F32(_) | Value::F64(_) => number.view().as_f64().unwrap().try_into().unwrap(),
        Value::BigInt(number) => number.clone().into(),
        Value::Decimal(number) => number.clone(),
        Value::Decimal128(bytes) => {
            let bits = u128::from_le_bytes(*bytes);
            BigDecimal::new(BigInt::from(bits as u8) * if bits >> 127 == 1 { -1 } else { 1 }, 1)
        }
        _ => number.view().as_i64().unwrap().into(),
    }
}

fn term(value: &Value) -> Vec<u8> {
    let mut term = Vec::new();
    ordered::write(value.view(), &ClassOrder::DEFAULT, &mut term);
    term
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_value_comes_back_bit_for_bit(value in value()) {
        let encoded = Encoded::from_untrusted(value.encode().into_bytes()).unwrap();
        prop_assert_eq!(encoded.view(), value.view());
        prop_assert_eq!(encoded.view().to_value().encode(), encoded.view().encode());
        prop_assert!(encoded.view().plain().view().class() <= Class::Record);
    }

    #[test]
    fn damaged_bytes_are_refused_or_readable(value in value(), at: prop::sample::Index, byte: u8) {
        let mut bytes = value.encode().into_bytes();
        *at.get_mut(&mut bytes) = byte;
        if let Some(encoded) = Encoded::from_untrusted(bytes) {
            prop_assert_eq!(encoded.view().to_value().view().class(), encoded.view().class());
        }
    }

    #[test]
    fn numbers_of_all_widths_sort_by_exact_value(a in number(), b in number()) {
        let expected = exact(&a).cmp(&exact(&b));
        prop_assert_eq!(compare_numbers(a.view(), b.view()), Some(expected));
        prop_assert_eq!(term(&a).cmp(&term(&b)), expected);
    }

    #[test]
    fn no_term_is_a_prefix_of_another(a in value(), b in value()) {
        prop_assert!(term(&a) == term(&b) || !term(&a).starts_with(&term(&b)));
    }

    #[test]
    fn any_id_survives_its_text(id in value()) {
        prop_assert_eq!(&text_to_id(&id_to_text(id.view())), &id);
    }

    #[test]
    fn any_text_survives_being_an_id(text in "~{0,3}(int|str|seq|x)\\((0?1|str\\(a\\))?\\)|.{0,5}") {
        let id = text_to_id(&text);
        prop_assert_eq!(id_to_text(id.view()), text);
    }

    #[test]
    fn field_names_map_one_to_one(name in "~{0,3}(id|_ts|x|)") {
        let naming = Naming { id: "id", reserved: &["_ts"] };
        let shown = naming.show(&name);
        prop_assert_eq!(naming.store(&shown), Some(name.as_str().into()));
        prop_assert_eq!(shown == "id", name == ID);
        prop_assert_eq!(naming.store(&name).map(|stored| naming.show(&stored).into_owned()), (name != "_ts").then(|| name.clone()));
    }
}

#[test]
fn nan_is_the_least_number_and_equals_itself() {
    let [nan, least] = [f64::NAN, f64::NEG_INFINITY].map(ValueRef::F64);
    assert_eq!(compare_numbers(nan, least), Some(Ordering::Less));
    assert_eq!(compare_numbers(nan, ValueRef::F32(f32::NAN)), Some(Ordering::Equal));
}

#[test]
fn instants_read_and_print_to_100_ns_over_four_digit_years() {
    for text in ["0001-01-01T00:00:00.0000000Z", "1969-12-31T23:59:59.9999999Z", "9999-12-31T23:59:59.9999999Z"] {
        assert_eq!(Instant::parse(text).unwrap().to_string(), text);
    }
    assert_eq!(Instant::parse("1970-01-01T01:00:00+01:00"), Some(Instant::from_millis(0)));
}

#[test]
fn partition_hashes_are_those_that_the_sdks_compute() {
    let key = [Some(ValueRef::String("redmond"))];
    assert_eq!(hex::encode_upper(hash_v2(&key)), "22E342F38A486A088463DFF7838A5963");
    assert_eq!(hex::encode_upper(hash_v1(&key)), "05C1EFE313830C087366656E706F6500");
    assert_eq!(hex::encode_upper(hash_v1(&[Some(ValueRef::I32(1))])), "05C1ED172B6B2605BFF0");
    assert_eq!(hex::encode_upper(hash_v2(&[None])), "11622DAA78F835834610ABE56EFF5CB5");
}
