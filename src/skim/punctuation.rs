//! Finds where JSON values end, 64 bytes at a time, without reading them.

use wide::u8x64;

const BLOCK: usize = 64;

/// The brackets and commas that stand outside strings. Each mask has one bit for each byte of the current block.
pub struct Punctuation<'a> {
    json: &'a [u8],
    /// Where the next block starts.
    next: usize,
    opening: u64,
    /// Those that have not been passed yet.
    brackets: u64,
    commas: u64,
    /// All ones if the block ends inside a string.
    in_string: u64,
    /// Whether it ends on a backslash that escapes the next block's first byte.
    escaping: bool,
}

impl<'a> Punctuation<'a> {
    pub fn of(json: &'a [u8]) -> Self {
        Self { json, next: 0, opening: 0, brackets: 0, commas: 0, in_string: 0, escaping: false }
    }

    /// Passes the next bracket or comma, and returns its position.
    #[inline(never)]
    pub fn step(&mut self) -> Option<usize> {
        while self.brackets | self.commas == 0 {
            self.scan_block()?;
        }
        let bit = (self.brackets | self.commas).trailing_zeros();
        self.pass(bit);
        Some(self.next - BLOCK + bit as usize)
    }

    /// Passes the value that comes next, and returns the position of the comma or bracket that follows it.
    pub fn end_of_value(&mut self) -> Option<usize> {
        loop {
            let at = self.step()?;
            if !matches!(self.json[at], b'{' | b'[') {
                return Some(at);
            }
            self.leave()?;
        }
    }

    /// Passes the bracket that closes the one just passed.
    fn leave(&mut self) -> Option<()> {
        let mut depth = 1;
        loop {
            // Field managers are mostly `{}`.
            let empty = self.brackets & self.opening & (self.brackets & !self.opening) >> 1;
            let mut brackets = self.brackets & !(empty | empty << 1);
            while brackets != 0 {
                let bit = brackets.trailing_zeros();
                depth = depth + 2 * (self.opening >> bit & 1) - 1;
                if depth == 0 {
                    self.pass(bit);
                    return Some(());
                }
                brackets &= brackets - 1;
            }
            self.scan_block()?;
        }
    }

    fn pass(&mut self, bit: u32) {
        let later = !1 << bit;
        (self.brackets, self.commas) = (self.brackets & later, self.commas & later);
    }

    #[inline(never)]
    fn scan_block(&mut self) -> Option<()> {
        let rest = self.json.get(self.next..).filter(|rest| !rest.is_empty())?;
        let bytes = u8x64::from_array(rest.first_chunk().copied().unwrap_or_else(|| padded(rest)));
        self.next += BLOCK;
        let find = |bytes: u8x64, byte| bytes.simd_eq(u8x64::splat(byte)).to_bitmask();

        let quotes = find(bytes, b'"') & !self.escaped(find(bytes, b'\\'));
        // A byte is inside a string if the quotes up to it are odd in number.
        let inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |odd, shift| odd ^ odd << shift) ^ self.in_string;
        self.in_string = (inside >> 63).wrapping_neg();

        // Square and curly brackets differ in this bit alone.
        let curled = bytes | u8x64::splat(0x20);
        self.opening = find(curled, b'{');
        self.brackets = (self.opening | find(curled, b'}')) & !inside;
        self.commas = find(bytes, b',') & !inside;
        Some(())
    }

    /// The bytes that a backslash escapes.
    fn escaped(&mut self, backslashes: u64) -> u64 {
        let mut escaped = u64::from(self.escaping);
        let (mut left, mut last) = (backslashes & !escaped, 0);
        while left != 0 {
            last = left & left.wrapping_neg();
            escaped |= last << 1;
            left &= !(last | last << 1);
        }
        self.escaping = last >> 63 == 1;
        escaped
    }
}

fn padded(tail: &[u8]) -> [u8; BLOCK] {
    let mut block = [b' '; BLOCK];
    block[..tail.len()].copy_from_slice(tail);
    block
}
