import unittest

from invoices import format_amount, split_evenly


class InvoiceTest(unittest.TestCase):
    def test_amounts_show_two_decimals(self):
        self.assertEqual(format_amount(1005), "10.05")

    def test_a_bill_needs_a_payer(self):
        with self.assertRaises(ValueError):
            split_evenly(1000, 0)

    def test_an_even_total_gives_equal_shares(self):
        self.assertEqual(split_evenly(900, 3), [300, 300, 300])
