import unittest

from calendar_math import days_in


class DaysInYear(unittest.TestCase):
    def test_every_fourth_year_is_long(self):
        self.assertEqual([days_in(2023), days_in(2024)], [365, 366])

    def test_only_every_fourth_century_is_long(self):
        self.assertEqual([days_in(1900), days_in(2000)], [365, 366])
