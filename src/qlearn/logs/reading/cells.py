"""What the cells of one column mean, however people have spelled them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Literal, NoReturn

import numpy as np

from qlearn.errors import QlearnError

Kind = Literal["number", "flag", "date", "category"]
DecimalMark = Literal[".", ","]

# These stand for a missing value among numbers, flags or dates. Among words they are words.
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none", "-", "?", "."})
_TRUE = frozenset({"true", "t", "yes", "y", "wahr", "vrai", "verdadero", "ja", "oui"})
_FALSE = frozenset({"false", "f", "no", "n", "falsch", "faux", "falso", "nein", "non"})
_DIGITS = {
    mark: re.compile(
        rf"(?:(?:[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+|\d+)(?:\{mark}\d*)?|\{mark}\d+)"
        r"(?:e[+-]?\d+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}
_DURATION = re.compile(r"(-?\d+) days \+?(\d\d):(\d\d):(\d\d(?:\.\d+)?)")  # as pandas writes one
_CURRENCIES = "$€£¥₹"
_CURRENCY = re.compile(rf"\s*[{_CURRENCIES}]\s*")
_UNIT = re.compile(r"(.*\d)\s?((?:[^\W\d_]|°)[^\d]{0,11})")  # as in "72.5 kg"
_SPREADSHEET_ERRORS = frozenset({"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"})
_MOST_LEVELS = 12  # of a column such as "5 mg" or "2nd" that may be categories
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2\d{2,4}\b")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(?:\d{{4}}[./-]\d\d?[./-]\d\d?|\d{{4}}-\d\d$|{_DAY_AND_MONTH.pattern}|\d\d?:\d\d"
    rf"|(?:\w+,? )?(?:\d\d?\.?[ -]{_MONTH}|{_MONTH}\.?[ -]\d\d?)\b.*\d\d)"
)


def clean(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def folded(text: str) -> str:
    """The form in which two spellings of one name or category are equal."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def number(word: str, mark: DecimalMark) -> float | None:
    """The value of a folded cell, or None if it is no number with that decimal mark."""
    if "days" in word and (duration := _DURATION.fullmatch(word)):
        return float(np.array(duration.groups(), float) @ (86_400, 3600, 60, 1))
    word = _CURRENCY.sub("", word).replace("\u2212", "-")
    negative = word[:1] + word[-1:] == "()" or "-" in (word[:1], word[-1:])
    scale = (-1 if negative else 1) / (100 if "%" in word else 1)
    word = word.strip("()+-% ")
    if word in ("inf", "infinity"):
        return scale * np.inf
    if not _DIGITS[mark].fullmatch(word):
        return None
    return scale * float(re.sub(rf"[^\de+\-{mark}]", "", word).replace(",", "."))


def is_number(word: str) -> bool:
    return number(word, ".") is not None or number(word, ",") is not None


def _unit(words: Mapping[str, int]) -> re.Pattern[str] | None:
    """The pattern of a number with the unit that most of these cells have, if they have one."""
    units: Counter[str] = Counter()
    for word, count in words.items():
        match = _UNIT.fullmatch(word)
        if word not in MISSING:
            units[match[2] if match and is_number(match[1]) else ""] += count
    unit = max(units, key=lambda each: (units[each], not each), default="")
    # The k of 5k is a part of the number, and dropping it would be wrong beside a plain 500.
    is_unit = unit and not (units[""] and unit in ("k", "m", "b", "bn"))
    return re.compile(rf"(.*\d)\s?{re.escape(unit)}") if is_unit else None


def decimal_mark(words: Sequence[str]) -> DecimalMark | None:
    """The mark that these cells are written with, if they show it. 1,234 shows nothing."""
    marked = [folded(word) for word in words if "," in word or "." in word]
    points, commas = (sum(number(word, mark) is not None for word in marked) for mark in ".,")  # type: ignore[arg-type]
    return None if points == commas else "." if points > commas else ","


@dataclass(frozen=True, eq=False)
class Cells:
    """A column. Text is held as each distinct word once, and a code for each row."""

    name: str
    values: np.ndarray  # numbers, booleans or datetimes; with `words`, the index of each row's
    words: Sequence[str] | None = None
    mark: DecimalMark | None = "."  # the file's, for cells that could have either
    declared: bool = False  # the data frame says that these are categories

    @classmethod
    def of(cls, name: str, array: np.ndarray, declared: bool = False) -> "Cells":
        if array.dtype.kind == "m":
            array = array / np.timedelta64(1, "s")
        if array.dtype.kind in "biufM":
            return cls(name, array, declared=declared)
        return cls.of_words(name, map(_word, array.tolist()), declared=declared)

    @classmethod
    def of_words(
        cls, name: str, words: Iterable[str], mark: DecimalMark | None = ".", declared: bool = False
    ) -> "Cells":
        index: dict[str, int] = {}
        codes = [index.setdefault(word, len(index)) for word in words]
        return cls(name, np.array(codes, np.int32), list(index), mark, declared)

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        """One column from its pieces. It is text if any of them is."""
        first, kinds = parts[0], {part.values.dtype.kind for part in parts}
        if all(part.words is None for part in parts) and (len(kinds) == 1 or kinds == {"i", "f"}):
            values = np.concatenate([part.values for part in parts])
            if len(kinds) == 1 or not (abs(values) >= 2**53).any():
                return cls(first.name, values, declared=first.declared)
        marks = {part.mark for part in parts}
        mark = marks.pop() if len(marks) == 1 else None
        index: dict[str, int] = {}
        codes = []
        for part in parts:
            words, places = part.words, part.values
            if words is None:
                distinct, places = np.unique(part.values, return_inverse=True)
                words = [_word(each).replace(".", mark or ".") for each in distinct.tolist()]
            found = [index.setdefault(word, len(index)) for word in words]
            codes.append(np.array(found, np.int32)[places])
        return cls(first.name, np.concatenate(codes), list(index), mark, first.declared)

    def refuse(self, rows: np.ndarray, problem: str) -> NoReturn:
        """Name the first of the rows that are true, and what it holds."""
        row = int(rows.argmax())
        cell = self.values[row] if self.words is None else self.words[self.values[row]]
        shown = repr(str(cell)[:40]) if str(cell).strip() and cell == cell else "nothing"
        others = int(rows.sum()) - 1
        more = f" (and {others:,} more)" if others else ""
        raise QlearnError(
            f"Column {self.name!r} holds {shown} in data row {row + 1:,}{more}, {problem}"
        )

    @cached_property
    def kind(self) -> Kind:
        """What most of the cells are. Reading them as that then names any that isn't."""
        if self.declared:
            return "category"
        if self.words is None:
            return {"b": "flag", "M": "date"}.get(self.values.dtype.kind, "number")  # type: ignore[return-value]
        sample = self.values[:: max(1, len(self.values) // 2000)].tolist()
        tried = Counter(folded(self.words[code]) for code in sample)
        blank = MISSING | _SPREADSHEET_ERRORS
        present = {word: count for word, count in tried.items() if word not in blank}
        present = present or {word: 1 for word in self._folded[:2000] if word not in blank}

        def mostly(test: Callable[[str], object]) -> bool:
            return 2 * sum(n for word, n in present.items() if test(word)) > sum(present.values())

        if not present or mostly(is_number):
            return "number"
        if mostly(_DATE.match):
            return "date"
        if len(present) > _MOST_LEVELS and (unit := _unit(present)) and mostly(unit.fullmatch):
            return "number"
        return "flag" if set(self._folded) <= _TRUE | _FALSE | MISSING | {"0", "1"} else "category"

    def numbers(self) -> np.ndarray:
        """Finite floats, with NaN where a value is missing."""
        found = self.values.astype(float) if self.words is None else self._parsed_numbers()
        if (huge := abs(found) > np.finfo(np.float32).max).any():
            self.refuse(huge, "which is too large. Give a finite number, or leave the cell empty.")
        return found

    def flags(self) -> np.ndarray:
        """1 for true, 0 for false, and NaN where a value is missing."""

        def read(word: str) -> float | None:
            return (
                1.0 if word in _TRUE else 0.0 if word in _FALSE else number(word, self.mark or ".")
            )

        problem = "which is neither true nor false. Write true or false, or 1 or 0."
        found = self.values.astype(float) if self.words is None else self._each(read, problem)
        if (other := ~np.isnan(found) & (found != 0) & (found != 1)).any():
            self.refuse(other, problem)
        return found

    def days(self, order_only: bool = False) -> np.ndarray:
        """Dates as days since 1970, with NaN where one is missing. With `order_only`, 01/02/2024
        need not be told from 02/01/2024 where the rows come in one order either way."""
        if self.words is None:
            return (self.values - np.datetime64(0, "s")) / np.timedelta64(1, "D")
        problem = "which is not a date. Write it as 2024-03-31 or 2024-03-31 14:30."
        found = [match for word in self._folded if (match := _DAY_AND_MONTH.match(word))]
        day_first = any(int(match[1]) > 12 or match[2] == "." for match in found)
        month_first = any(int(match[3]) > 12 for match in found)
        days = self._each(lambda word: _days(word, day_first), problem)
        if found and day_first == month_first:
            other = self._each(lambda word: _days(word, not day_first), problem)
            same = order_only and np.array_equal(*np.argsort([days, other], kind="stable"))
            if not same and (differ := abs(days - other) > 0).any():
                self.refuse(differ, "where the day or the month could be first. Write 2024-03-31.")
        return days

    def categories(self) -> tuple[np.ndarray, list[str]]:
        """Each row's index among the sorted categories, where "" is a missing one. Spellings that
        differ only in letter case are one category, under the commonest of them."""
        if self.words is None:
            distinct, codes = np.unique(self.values, return_inverse=True)
            return Cells(self.name, codes, [_word(each) for each in distinct.tolist()]).categories()
        counts = np.bincount(self.values, minlength=len(self.words))
        ranked = sorted(zip(counts.tolist(), self.words, self._folded, strict=True))
        spellings = {key: clean(word) for count, word, key in ranked if count}
        keys = sorted(spellings, key=spellings.__getitem__)
        place = {key: i for i, key in enumerate(keys)}
        codes = np.array([place.get(key, 0) for key in self._folded], np.int32)
        return codes[self.values], [spellings[key] for key in keys]

    def complete(self, values: np.ndarray, role: str) -> np.ndarray:
        """The values, if none is missing."""
        if (missing := np.isnan(values)).any():
            self.refuse(missing, f"and every row needs {role}. Fill it in, or delete the row.")
        return values

    @cached_property
    def _folded(self) -> list[str]:
        return [folded(word) for word in self.words or ()]

    def _each(self, read: Callable[[str], float | None], problem: str) -> np.ndarray:
        found = [np.nan if word in MISSING else read(word) for word in self._folded]
        if None in found and (bad := np.array([x is None for x in found])[self.values]).any():
            self.refuse(bad, problem)
        return np.array(found, float)[self.values]

    def _parsed_numbers(self) -> np.ndarray:
        unit = _unit(Counter(self._folded[:2000]))
        text = "".join(self._folded)
        if len(signs := [sign for sign in _CURRENCIES if sign in text]) > 1:
            first, second, *_ = signs
            if (other := np.array([second in word for word in self._folded])[self.values]).any():
                self.refuse(other, f"and other rows are in {first}. Convert them to one currency.")

        def bare(word: str) -> str:
            return match[1] if unit and (match := unit.fullmatch(word)) else word

        mark = decimal_mark([bare(word) for word in self._folded[:2000]]) or self.mark
        problem = "which is not a number like the rest. Correct it, or leave the cell empty."
        found = self._each(lambda word: number(bare(word), mark or "."), problem)
        if mark is None:
            either = np.array([("," in word or "." in word) for word in self._folded])[self.values]
            if (either := either & ~np.isnan(found)).any():
                self.refuse(
                    either,
                    "where the mark could be a decimal one or part thousands. Save the numbers "
                    "with a decimal point and no thousands mark, between commas.",
                )
        return found


def _word(cell: object) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell)) if cell.is_integer() else repr(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, timedelta):
        return _word(cell.total_seconds())
    return "" if cell is None or type(cell).__name__ in ("NAType", "NaTType") else str(cell)


def _days(word: str, day_first: bool) -> float | None:
    try:
        moment = datetime.fromisoformat(word.upper())
    except ValueError:
        from dateutil import parser

        try:
            swapped = day_first and bool(_DAY_AND_MONTH.match(word))
            moment = parser.parse(word.upper(), default=datetime(1970, 1, 1), dayfirst=swapped)
        except (ValueError, ArithmeticError):
            return None
    try:
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400
    except ValueError:  # an offset of a day or more
        return None
